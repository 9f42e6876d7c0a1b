//! Rebuilds a transducer.

use ettflow_store::latest::transducer as stored;

use super::{
    check::{Result, count, id, names, require},
    history::restore_rulings,
};
use crate::{
    error::Error,
    events::Time,
    ids::{MachineId, OutputId, StateId, SymbolId, TransitionId},
    keys::{Clock, Lag, Lane},
    learn::LearningRun,
    model::{Durations, Endings, History, Machine, Model, Names, Role, SymbolSet, add_output},
    monitor::{MonitoredRun, Review},
    options::Options,
    reshape::{Call, Child, Sharing},
    run::Progress,
    token::Token,
    transducer::Transducer,
};

impl Transducer {
    pub fn from_snapshot(stored: stored::Transducer, options: Options) -> Result<Self> {
        let mut model = Model::default();
        (model.symbols, model.outputs) = (names(&stored.symbols)?, names(&stored.outputs)?);
        model.machines = stored.taught.iter().map(|&taught| Machine { taught }).collect();
        model.merged = stored.merged;
        let sharing = Sharing {
            children: stored.children.iter().map(|each| child(each, &stored)).collect::<Result<_>>()?,
        };
        add_states(&mut model, &stored, &sharing)?;
        add_transitions(&mut model, &stored, &sharing)?;
        add_roles(&mut model, &stored)?;
        add_learned(&mut model, &stored)?;
        model.history = History::restore(stored.samples.as_deref(), &model)?;
        (model.rulings, model.pruned) = (restore_rulings(&stored.rulings)?, stored.pruned);
        model.key_rulings = restore_rulings(&stored.key_rulings)?;
        let review = Review::restore(&stored.review)?;

        let in_one_machine = |token: &Token| {
            token.state.is_state()
                && (!token.origin.is_state()
                    || model.states[token.origin].machine == model.states[token.state].machine)
        };
        let learning_run = |run: stored::LearningRun, last_start| {
            LearningRun::restore(&run, progress(&run.progress, &model)?, last_start, &model)
        };
        let transducer = Self {
            learning: lane(stored.learning, &model, in_one_machine, learning_run)?,
            detection: lane(stored.detection, &model, in_one_machine, |(), _| Ok(None))?,
            monitoring: lane(
                stored.monitoring,
                &model,
                |token| token.state != StateId::DROPPED,
                |run, last_start| {
                    MonitoredRun::restore(&run, progress(&run.progress, &model)?, last_start, &review)
                },
            )?,
            is_learning: stored.is_learning,
            model,
            sharing,
            review,
            ..Self::default()
        };
        Ok(transducer.configured(options))
    }
}

fn child(stored: &stored::Child, snapshot: &stored::Transducer) -> Result<Child> {
    fn ids<I: From<usize>>(steps: &[i64], previous: &mut [i64], len: usize) -> Result<Vec<I>> {
        require(steps.len() == previous.len(), "a call does not fit its child")?;
        previous
            .iter_mut()
            .zip(steps)
            .for_each(|(previous, &step)| *previous = previous.saturating_add(step));
        previous.iter().map(|&stored| id(stored, len)).collect()
    }
    require(stored.calls.len() > 1, "a child has too few calls")?;
    let (mut states, mut transitions) = (vec![0; stored.states.len()], vec![0; stored.transitions.len()]);
    let calls = stored.calls.iter().map(|call| {
        Ok(Call {
            machine: id(call.machine, snapshot.taught.len())?,
            through: call.through.map(|index| id(index, snapshot.children.len())).transpose()?,
            states: ids(&call.states, &mut states, snapshot.state_counts.len())?,
            transitions: ids(&call.transitions, &mut transitions, snapshot.usage.len())?,
        })
    });
    Ok(Child { calls: calls.collect::<Result<_>>()? })
}

/// Puts the shared rows at their ids, and the others in the gaps.
fn arrange<T>(
    len: usize,
    shared: Vec<(usize, T)>,
    mut own: impl ExactSizeIterator<Item = T>,
) -> Result<Vec<T>> {
    let misfit = "its tables do not fit together";
    require(shared.len() + own.len() == len, misfit)?;
    let mut rows: Vec<Option<T>> = std::iter::repeat_with(|| None).take(len).collect();
    shared.into_iter().for_each(|(id, row)| rows[id] = Some(row));
    rows.into_iter().map(|row| row.or_else(|| own.next()).ok_or(Error::Corrupted(misfit))).collect()
}

fn add_outputs(outputs: &mut Vec<OutputId>, stored: &[u32], names: &Names) -> Result<()> {
    stored
        .iter()
        .try_for_each(|&output| id(output, names.all().len()).map(|output| _ = add_output(outputs, output)))
}

fn add_states(model: &mut Model, stored: &stored::Transducer, sharing: &Sharing) -> Result<()> {
    let mut shared = Vec::new();
    for (child, rows) in sharing.children.iter().zip(&stored.children) {
        for call in &child.calls {
            shared.extend(
                call.states.iter().zip(&rows.states).map(|(id, row)| (id.index(), (call.machine.0, row))),
            );
        }
    }
    let own = stored.states.iter().map(|row| (row.machine, row));
    for ((machine, row), &learned) in
        arrange(stored.state_counts.len(), shared, own)?.into_iter().zip(&stored.state_counts)
    {
        let machine: MachineId = id(machine, model.machines.len())?;
        let state = model.add_state(machine, id(row.symbol, model.symbols.all().len())?);
        model.states[state].count = count(learned)?;
        add_outputs(&mut model.states[state].outputs, &row.outputs, &model.outputs)?;
    }
    Ok(())
}

fn add_transitions(model: &mut Model, stored: &stored::Transducer, sharing: &Sharing) -> Result<()> {
    let located = sharing.locate_states(model);
    let further_on = |state: Option<u32>, calls: usize| {
        let (child, call, position) = (*located.get(state? as usize)?)?;
        Some(sharing.children[child].calls.get(call + calls)?.states[position].0)
    };
    let mut shared = Vec::new();
    for (child, rows) in sharing.children.iter().zip(&stored.children) {
        for (number, call) in child.calls.iter().enumerate() {
            for (id, row) in call.transitions.iter().zip(&rows.transitions) {
                let ends = further_on(row.source, number).zip(further_on(Some(row.target), number));
                let (source, target) = ends.ok_or(Error::Corrupted("a child's transition leaves it"))?;
                shared.push((id.index(), (Some(source), target, &row.outputs)));
            }
        }
    }
    let own = stored.transitions.iter().map(|row| (row.source, row.target, &row.outputs));
    for (source, target, outputs) in arrange(stored.usage.len(), shared, own)? {
        let source = source.map_or(Ok(StateId::ENTRY), |source| id(source, model.states.len()))?;
        let target: StateId = id(target, model.states.len())?;
        let machine = model.states[target].machine;
        require(
            !source.is_state() || model.states[source].machine == machine,
            "a transition joins two machines",
        )?;
        require(model.transition_between(source, target).is_none(), "a transition is listed twice")?;
        let transition = model.add_transition(source, target);
        add_outputs(&mut model.transitions[transition].outputs, outputs, &model.outputs)?;
    }
    Ok(())
}

fn add_roles(model: &mut Model, stored: &stored::Transducer) -> Result<()> {
    for &regular in &stored.regular {
        let regular: TransitionId = id(regular, model.transitions.len())?;
        model.transitions[regular].role = Role::Regular;
    }
    let unshared = stored.transitions.len();
    require(stored.gained as usize <= unshared, "it has too many gained entries")?;
    for gained in model.transitions.iter_mut().rev().take(stored.gained as usize) {
        require(gained.source == StateId::ENTRY, "a gained transition is no entry")?;
        gained.role = Role::Gained;
    }
    model.projected = !stored.regular.is_empty() || stored.gained > 0;
    Ok(())
}

fn add_learned(model: &mut Model, stored: &stored::Transducer) -> Result<()> {
    for (transition, usage) in model.transitions.iter_mut().zip(&stored.usage) {
        (transition.count, transition.hits, transition.gaps) =
            (count(usage.count)?, count(usage.hits)?, durations(&usage.gaps)?);
    }
    for endings in &stored.endings {
        let state: StateId = id(endings.state, model.states.len())?;
        *model.states[state].endings_mut() = Endings {
            count: count(endings.count)?,
            stays: durations(&endings.stays)?,
            silences: durations(&endings.silences)?,
            may_end: endings.may_end,
            may_rest: endings.may_rest,
        };
    }
    for accepted in &stored.accepted {
        let transition: TransitionId = id(accepted.transition, model.transitions.len())?;
        let transition = &mut model.transitions[transition];
        (transition.accepted, transition.accepted_gap) = (accepted.never_rare, accepted.gap);
    }
    let Some(sets) = &stored.symbol_sets else {
        model.symbol_sets.give_up();
        return Ok(());
    };
    for (set, runs) in sets {
        let set = symbol_set(set, model)?;
        model.symbol_sets.add(&set, count(*runs)?);
    }
    Ok(())
}

pub(super) fn durations(stored: &stored::Durations) -> Result<Durations> {
    let counts = stored.counts.iter().copied().map(count).collect::<Result<_>>()?;
    let durations = Durations { lowest: stored.lowest, counts };
    require(durations.is_valid(), "a duration is out of range").map(|()| durations)
}

fn symbol_set(stored: &[u32], model: &Model) -> Result<SymbolSet> {
    stored.iter().map(|&symbol| id::<SymbolId>(symbol, model.symbols.all().len())).collect()
}

fn progress(stored: &stored::Progress, model: &Model) -> Result<Progress> {
    Ok(Progress { since: stored.since, seen: symbol_set(&stored.seen, model)? })
}

fn lane<S, R: Clone + Default>(
    stored: stored::Lane<Vec<stored::Slot<S>>>,
    model: &Model,
    is_possible: impl Fn(&Token) -> bool,
    run: impl Fn(S, Time) -> Result<R>,
) -> Result<Lane<R>> {
    let stored::Lane { handled, last_event, now, reached, swept, slots, lags } = stored;
    require(lags.iter().all(|lag| lag.by >= 0), "a lag is negative")?;
    require(swept.1 <= count(handled)?, "a sweep lies in the future")?;
    let state = |stored| {
        if StateId(stored).is_state() { id(stored, model.states.len()) } else { Ok(StateId(stored)) }
    };
    let token = |stored: &stored::Token| {
        let &stored::Token { started, ended, sequence, noise, in_child, .. } = stored;
        let token = Token {
            state: state(stored.state)?,
            origin: state(stored.origin)?,
            started,
            ended,
            sequence,
            noise,
            in_child,
        };
        require(sequence <= handled && is_possible(&token), "a token is where none can be").map(|()| token)
    };
    let mut lane = Lane::default();
    lane.clock = Clock { handled, last_event, now, reached, swept };
    for stored in slots {
        let (tokens, run) =
            (stored.tokens.iter().map(token).collect::<Result<_>>()?, run(stored.run, stored.last_start)?);
        lane.visit(&stored.key, |slot| {
            (slot.last_start, slot.tokens, slot.run) = (stored.last_start, tokens, run)
        });
    }
    let lags = lags.iter().map(|&stored::Lag { ref key, start, by }| (key.as_str(), Lag { start, by }));
    lane.add_lags(&lags.collect::<Vec<_>>());
    Ok(lane)
}
