use ettflow_store::{Streamed, latest::transducer as stored};
use smallvec::SmallVec;

use super::history::store_rulings;
use crate::{
    ids::{StateId, TransitionId, numbered},
    keys::{Lane, Slot},
    learn::LearningRun,
    model::{Durations, Model, Name, Outputs, Role, SymbolSet},
    monitor::MonitoredRun,
    reshape::Child,
    run::Progress,
    tape::Tape,
    token::Token,
    transducer::Transducer,
};

impl Transducer {
    /// Whether the tokens of either would mean the same in the other. Hits do not count.
    pub fn has_model_of(&self, other: &Self) -> bool {
        let model_of = |transducer: &Self| {
            let mut model = transducer.model.clone();
            model.transitions.iter_mut().for_each(|transition| transition.hits = 0);
            Self { model, sharing: transducer.sharing.clone(), ..Self::default() }.snapshot()
        };
        model_of(self) == model_of(other)
    }

    /// Equal states give equal snapshots, whatever the hash seeds.
    pub fn snapshot(&self) -> stored::Transducer {
        self.around(
            sorted(self.learning.slots().map(learning_slot)),
            sorted(self.detection.slots().map(detection_slot)),
            sorted(self.monitoring.slots().map(monitoring_slot)),
        )
    }

    /// As [`Self::snapshot`] for a clone, with the keys in any order. It lets go of each shard once that is
    /// written, so that the original need not copy it.
    pub fn into_streamed(mut self) -> impl serde::Serialize {
        let learning = Streamed::new(self.learning.len(), self.learning.take_slots(learning_slot));
        let detection = Streamed::new(self.detection.len(), self.detection.take_slots(detection_slot));
        let monitoring = Streamed::new(self.monitoring.len(), self.monitoring.take_slots(monitoring_slot));
        self.around(learning, detection, monitoring)
    }

    /// All else, with these as the slots of each lane.
    fn around<L, D, M>(&self, learning: L, detection: D, monitoring: M) -> stored::Transducer<L, D, M> {
        let model = &self.model;
        let (mut shared_state, mut shared_transition) =
            (vec![false; model.states.len()], vec![false; model.transitions.len()]);
        for call in self.sharing.children.iter().flat_map(|child| &child.calls) {
            call.states.iter().for_each(|&id| shared_state[id] = true);
            call.transitions.iter().for_each(|&id| shared_transition[id] = true);
        }
        let unshared = |shared: Vec<bool>| (0..shared.len()).filter(move |&id| !shared[id]);
        let transitions = || numbered::<TransitionId, _>(&model.transitions);
        let mut symbol_sets: Vec<_> =
            model.symbol_sets.runs.iter().map(|(set, &runs)| (symbol_set(set), runs)).collect();
        symbol_sets.sort_unstable();
        stored::Transducer {
            symbols: texts(model.symbols.all()),
            outputs: texts(model.outputs.all()),
            taught: model.machines.iter().map(|machine| machine.taught).collect(),
            merged: model.merged,
            states: unshared(shared_state).map(|id| state(model, id.into())).collect(),
            transitions: unshared(shared_transition).map(|id| transition(model, id.into())).collect(),
            children: self.sharing.children.iter().map(|each| child(model, each)).collect(),
            regular: transitions().filter(|(_, row)| row.role == Role::Regular).map(|(id, _)| id.0).collect(),
            gained: transitions().filter(|(_, row)| row.role == Role::Gained).count() as u32,
            state_counts: model.states.iter().map(|row| row.count).collect(),
            usage: transitions()
                .map(|(_, row)| stored::Usage {
                    count: row.count,
                    hits: row.hits,
                    gaps: durations(&row.gaps),
                })
                .collect(),
            endings: endings(model),
            accepted: transitions()
                .filter(|(_, row)| row.accepted || row.accepted_gap > 0)
                .map(|(id, row)| stored::Accepted {
                    transition: id.0,
                    never_rare: row.accepted,
                    gap: row.accepted_gap,
                })
                .collect(),
            symbol_sets: (!model.symbol_sets.given_up).then_some(symbol_sets),
            pruned: model.pruned,
            samples: model.history.store(),
            rulings: store_rulings(&model.rulings),
            key_rulings: store_rulings(&model.key_rulings),
            review: self.review.store(),
            is_learning: self.is_learning,
            learning: lane(&self.learning, learning),
            detection: lane(&self.detection, detection),
            monitoring: lane(&self.monitoring, monitoring),
        }
    }
}

pub fn texts(names: &[Name]) -> Vec<String> {
    names.iter().map(ToString::to_string).collect()
}

fn outputs(outputs: &Outputs) -> Vec<u32> {
    outputs.iter().map(|output| output.0).collect()
}

fn state(model: &Model, id: StateId) -> stored::State {
    let row = &model.states[id];
    stored::State { machine: row.machine.0, symbol: row.symbol.0, outputs: outputs(&row.outputs) }
}

fn transition(model: &Model, id: TransitionId) -> stored::Transition {
    let row = &model.transitions[id];
    stored::Transition {
        source: row.source.is_state().then_some(row.source.0),
        target: row.target.0,
        outputs: outputs(&row.outputs),
    }
}

fn child(model: &Model, child: &Child) -> stored::Child {
    fn steps(ids: impl Iterator<Item = u32>, previous: &mut [i64]) -> Vec<i64> {
        ids.zip(previous)
            .map(|(id, previous)| i64::from(id) - std::mem::replace(previous, id.into()))
            .collect()
    }
    let first = &child.calls[0];
    let (mut states, mut transitions) = (vec![0; first.states.len()], vec![0; first.transitions.len()]);
    let calls = child.calls.iter().map(|call| stored::Call {
        machine: call.machine.0,
        through: call.through.map(|index| index as u32),
        states: steps(call.states.iter().map(|id| id.0), &mut states),
        transitions: steps(call.transitions.iter().map(|id| id.0), &mut transitions),
    });
    stored::Child {
        states: first.states.iter().map(|&id| state(model, id)).collect(),
        transitions: first.transitions.iter().map(|&id| transition(model, id)).collect(),
        calls: calls.collect(),
    }
}

pub(super) fn durations(durations: &Durations) -> stored::Durations {
    stored::Durations { lowest: durations.lowest, counts: durations.counts.clone() }
}

fn endings(model: &Model) -> Vec<stored::Endings> {
    let stored = (0..).zip(&model.states).filter_map(|(state, row)| {
        row.endings.as_ref().map(|endings| stored::Endings {
            state,
            count: endings.count,
            stays: durations(&endings.stays),
            silences: durations(&endings.silences),
            may_end: endings.may_end,
            may_rest: endings.may_rest,
        })
    });
    stored.collect()
}

fn symbol_set(set: &SymbolSet) -> Vec<u32> {
    set.iter().map(|symbol| symbol.0).collect()
}

fn progress(progress: &Progress) -> stored::Progress {
    stored::Progress { since: progress.since, seen: symbol_set(&progress.seen) }
}

fn sorted<R>(slots: impl Iterator<Item = stored::Slot<R>>) -> Vec<stored::Slot<R>> {
    let mut slots: Vec<_> = slots.collect();
    slots.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    slots
}

fn learning_slot(live: &Slot<LearningRun>) -> stored::Slot<stored::LearningRun> {
    let Tape { length, piece, group } = live.run.tape;
    let excerpt = live.run.excerpt.as_ref().map(|excerpt| Box::new(excerpt.store()));
    slot(
        live,
        stored::LearningRun {
            progress: progress(&live.run.progress),
            group,
            piece,
            length,
            excerpt,
            heard: live.run.heard.saturating_sub(live.last_start),
            is_paused: live.run.is_paused,
        },
    )
}

fn detection_slot<R>(live: &Slot<R>) -> stored::Slot<()> {
    slot(live, ())
}

fn monitoring_slot(live: &Slot<MonitoredRun>) -> stored::Slot<stored::MonitoredRun> {
    slot(live, MonitoredRun::store(live, progress(&live.run.progress)))
}

fn slot<R, S>(slot: &Slot<R>, run: S) -> stored::Slot<S> {
    let token = |&Token { state, origin, started, ended, sequence, noise, in_child }: &Token| stored::Token {
        state: state.0,
        origin: origin.0,
        started,
        ended,
        sequence,
        noise,
        in_child,
    };
    let mut tokens: SmallVec<[_; 1]> = slot.tokens.iter().map(token).collect();
    tokens.sort_unstable_by_key(|token| (token.state, token.in_child, token.origin));
    stored::Slot { key: slot.key.text(), last_start: slot.last_start, tokens, run }
}

fn lane<R: Clone, Slots>(lane: &Lane<R>, slots: Slots) -> stored::Lane<Slots> {
    let lags = lane.lags().map(|(key, lag)| stored::Lag { key: key.into(), start: lag.start, by: lag.by });
    let mut lags: Vec<_> = lags.collect();
    lags.sort_unstable_by(|a, b| a.key.cmp(&b.key));
    let clock = lane.clock;
    stored::Lane {
        handled: clock.handled,
        last_event: clock.last_event,
        now: clock.now,
        reached: clock.reached,
        swept: clock.swept,
        slots,
        lags,
    }
}
