//! Checks a pattern or sequence, and finds the equalities that its runs can be indexed by.

use std::cell::RefCell;

use indexmap::IndexSet;

use super::{
    Stream,
    names::{MAX_CAPTURES, Names, Participant},
    typing::Checker,
};
use crate::{
    error::{Checked, Span},
    expr::{Comparison, Expr, Place},
    matcher::{Capture, Equality, Operand, Operands, Pattern, PatternStep, Pick, Repeat},
    syntax::{self, Handler, Role},
};

/// `streams` has the stream of each operand, in order.
pub fn participants<'a>(
    pattern: &'a syntax::Pattern,
    streams: &[&'a Stream],
) -> Checked<Vec<Participant<'a>>> {
    let mut participants: Vec<Participant> = Vec::new();
    for ((step, operand), stream) in pattern.operands().zip(streams) {
        if participants.len() == Operands::CAPACITY {
            return Err(operand
                .span
                .mistake(format!("a query may name at most {} events", Operands::CAPACITY)));
        }
        if let Some(name) = &operand.name
            && participants.iter().any(|other| other.name == Some(&name.text))
        {
            return Err(name.span.mistake(format!("two steps are named `{}`", name.text)));
        }
        participants.push(Participant {
            name: operand.name.as_ref().map(|name| name.text.as_str()),
            stream: &stream.name,
            fields: &stream.fields,
            role: operand.role,
            step,
        });
    }
    Ok(participants)
}

/// `names` has the participants, and the captures of the `select`, which is checked first.
pub fn plan(pattern: &syntax::Pattern, names: Names, streams: &[usize]) -> Checked<Pattern> {
    let (participants, is_sequence) = (names.participants, pattern.is_sequence == Some(true));
    let filters = pattern.operands().enumerate().map(|(own, (_, operand))| conjuncts(operand, own, names));
    let filters = filters.collect::<Checked<Vec<_>>>()?;
    let captures = Vec::from_iter(names.captures.map(RefCell::take).unwrap_or_default());
    if captures.len() > MAX_CAPTURES {
        let message = format!("a query may read at most {MAX_CAPTURES} values of its steps' events");
        return Err(pattern.steps[0].operands[0].span.mistake(message));
    }
    let operands = filters.into_iter().enumerate().map(|(number, mut filter)| {
        let Participant { role, step, .. } = participants[number];
        let (min, max, silence) = match role {
            Role::One => (1, 1, None),
            Role::Count { min, max } => (min, max, None),
            Role::Absent(silence) => (1, 0, silence),
        };
        let equalities =
            if is_sequence { Vec::new() } else { equalities(&mut filter, step, participants, &captures) };
        let reads_run = |conjunct: &Expr| !conjunct.reads_only(&|place, _| place == Place::Event);
        filter.sort_by_cached_key(reads_run);
        let of_event = filter.partition_point(|conjunct| !reads_run(conjunct));
        let writes = Capture::writes(&captures, number);
        let by_index =
            |capture: &Capture| capture.operand == number && matches!(capture.pick, Pick::FromFirst(_));
        let is_counted = max > 1 && (min > 1 || max < u64::MAX || captures.iter().any(by_index));
        Operand { step, filter, of_event, equalities, min, max, is_counted, silence, writes }
    });
    let operands: Vec<Operand> = operands.collect();
    let of_stream = |stream| (0..streams.len()).filter(|&operand| streams[operand] == stream).collect();
    let steps =
        pattern.steps.iter().enumerate().map(|(at, step)| plan_step(at, step, participants, &operands));
    let mut planned = Pattern {
        streams: IndexSet::<_>::from_iter(streams)
            .into_iter()
            .map(|&stream| (stream, of_stream(stream)))
            .collect(),
        steps: steps.collect::<Checked<_>>()?,
        operands,
        repeats: Vec::new(),
        captures,
        is_sequence,
        begins_at_each_event: false,
        within: pattern.within,
    };
    plan_repeats(&pattern.repeats, &mut planned)?;
    Ok(planned)
}

fn plan_repeats(repeats: &[syntax::Repeat], planned: &mut Pattern) -> Checked<()> {
    let (opening, leading) = (&planned.steps[0], repeats.iter().filter(|repeat| repeat.first == 0));
    planned.begins_at_each_event = if planned.is_sequence {
        // A timer needs a run that waits between events, and that is replaced as in a pattern.
        opening.timed.is_empty() && leading.count() > 0
    } else {
        // One event finishes the step, so the run that would wait there is always an empty one.
        let takes_one = opening.any || planned.opens_simply();
        takes_one && opening.absent.is_empty() && leading.map(|repeat| repeat.last).eq([0])
    };
    for &syntax::Repeat { first, last, span } in repeats {
        if planned.is_sequence && first > 0 {
            return Err(span.mistake("in a sequence, `every` may stand only in front"));
        }
        if first == 0 && planned.begins_at_each_event || planned.is_sequence && !planned.repeats.is_empty() {
            continue;
        }
        if planned.repeats.len() == Operands::CAPACITY {
            return Err(span.mistake(format!("a query may have at most {} of `every`", Operands::CAPACITY)));
        }
        let last = if planned.is_sequence { 0 } else { last };
        let can_match_nothing = planned.steps[first..=last].iter().all(|step| step.is_optional);
        planned.steps[last].ends.push(planned.repeats.len());
        planned.repeats.push(Repeat { first, can_match_nothing });
    }
    Ok(())
}

fn plan_step(
    at: usize,
    step: &syntax::WrittenStep,
    participants: &[Participant],
    operands: &[Operand],
) -> Checked<PatternStep> {
    let having = |test: fn(Role) -> bool| -> Operands {
        (0..participants.len())
            .filter(|&i| participants[i].step == at && test(participants[i].role))
            .collect()
    };
    let required = having(|role| role != Role::Absent(None));
    for operand in &step.operands {
        match operand.role {
            Role::Count { .. } if step.operands.len() > 1 => {
                return Err(operand.span.mistake("a count cannot stand beside `and` or `or`"));
            }
            Role::Absent(None) if step.any || required.is_empty() => {
                let message =
                    "`not` needs `for` and a duration, unless `and` joins it to something to wait for";
                return Err(operand.span.mistake(message));
            }
            _ => {}
        }
    }
    Ok(PatternStep {
        operands: having(|_| true),
        absent: having(|role| matches!(role, Role::Absent(_))),
        timed: having(|role| matches!(role, Role::Absent(Some(_)))),
        counted: having(|_| true).iter().filter(|&operand| operands[operand].is_counted).collect(),
        required,
        any: step.any,
        is_optional: matches!(step.operands[0].role, Role::Count { min: 0, .. }),
        ends: Vec::new(),
    })
}

/// The conditions that an event must all pass.
fn conjuncts(operand: &syntax::Operand, own: usize, names: Names) -> Checked<Vec<Expr>> {
    fn split(condition: Expr, conjuncts: &mut Vec<Expr>) {
        match condition {
            Expr::And(parts) => parts.into_iter().for_each(|part| split(part, conjuncts)),
            other => conjuncts.push(other),
        }
    }
    let Participant { stream, fields, .. } = names.participants[own];
    let mut checker = Checker::new(Names { event: Some((stream, fields)), own: Some(own), ..names });
    let mut conjuncts = Vec::new();
    for handler in &operand.source.handlers {
        match handler {
            Handler::Filter(condition) => split(checker.condition(condition)?, &mut conjuncts),
            Handler::Function(name, _) => {
                let advice =
                    "is not supported in a step; apply it in a query of its own, and match that one's rows";
                return Err(name.span.mistake(format!("`#{}` {advice}", name.text)));
            }
        }
    }
    Ok(conjuncts)
}

/// The conjuncts that equate something of the candidate alone with something of the steps before
/// `step`. They go to the end of the filter, since a run that the index finds passes them.
fn equalities(
    filter: &mut [Expr],
    step: usize,
    participants: &[Participant],
    captures: &[Capture],
) -> Vec<Equality> {
    let of_candidate = |place, _| place == Place::Event;
    let of_earlier =
        |place, cell: usize| place == Place::Run && participants[captures[cell].operand].step < step;
    let equality = |candidate: &Expr, run: &Expr| {
        let splits = candidate.reads_only(&of_candidate) && run.reads_only(&of_earlier);
        (splits && !matches!(run, Expr::Constant(_)))
            .then(|| Equality { candidate: candidate.clone(), run: run.clone() })
    };
    let found = |conjunct: &Expr| match conjunct {
        Expr::Compare(Comparison::Equal, sides) => {
            equality(&sides[0], &sides[1]).or_else(|| equality(&sides[1], &sides[0]))
        }
        _ => None,
    };
    filter.sort_by_cached_key(|conjunct| found(conjunct).is_some());
    filter.iter().filter_map(found).collect()
}

/// The `every` whose runs can pile up for ever, if there is one.
pub fn unbounded_every(pattern: &syntax::Pattern, planned: &Pattern) -> Option<Span> {
    // A sequence keeps one run at each step.
    if planned.is_sequence {
        return None;
    }
    // Even `not B for T or C` can wait for ever, once a B has disabled its timer.
    let ends_in_time = |step: &PatternStep| step.is_optional || step.required == step.timed;
    let piles_up = |repeat: &&syntax::Repeat| {
        // `within` counts from the first event, so it does not limit runs that have none.
        let has_event = planned.steps[..=repeat.last].iter().any(PatternStep::always_binds);
        let limited = planned.within.is_some() && has_event;
        let later_every = pattern.repeats.iter().any(|other| other.first > repeat.last);
        !limited && (later_every || !planned.steps[repeat.last + 1..].iter().all(ends_in_time))
    };
    pattern.repeats.iter().find(piles_up).map(|repeat| repeat.span)
}
