//! What is said beside the patterns.

use ettflow_mining::{Findings, History};
use ettflow_rules::quoting::duration;
use ettflow_values::wording::{grouped, quoted};

use super::{Options, Shaping};

/// Past this share of labelled units, the trouble is more likely the way that the labels were given.
const NEARLY_ALL: f64 = 0.5;

pub fn on(findings: &Findings, options: &Options) -> Vec<String> {
    let (label, count) = (quoted(&findings.label.title), grouped(findings.label.marks.len()));
    if findings.patterns.is_empty() {
        let advice = match options.before {
            _ if findings.chance < NEARLY_ALL => "",
            Some(_) => " Most of the events lie shortly before one, so try a shorter time for before.",
            None => {
                " Most keys have it. If it marks moments in a key's stream, and not whole runs, give before."
            }
        };
        let none = format!(
            "No pattern for {label}: nothing foretells its {count} cases better than chance would.{advice}"
        );
        let late = |words| {
            format!(
                "{words} fires only after the labelled event, or at its very time, so it is no warning of {label}."
            )
        };
        return [none].into_iter().chain(findings.aftermath.iter().map(late)).collect();
    }
    let notes = [
        (
            !findings.patterns.iter().any(|found| found.is_strong),
            format!(
                "No pattern for {label} reaches min_precision, {}, so the rules give no alert of it.",
                options.min_precision
            ),
        ),
        (
            findings.holds_out_time,
            format!(
                "Few keys have {label}, or many have it at once, so its figures come in part from stretches of time that the search did not see."
            ),
        ),
    ];
    notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)).collect()
}

/// The opening comment of the rules.
pub fn preface(history: &History, options: &Options, shaping: &Shaping, notes: &[String]) -> Vec<String> {
    let aim = match &options.before {
        Some(before) => format!("come up to {} before a label", duration(before.nanos)),
        None => "tell labelled runs from the rest".into(),
    };
    let mut lines = vec![
        format!("Patterns that {aim}, mined from {} events.", grouped(history.events())),
        "Their figures come from events that the search did not see, and no longer hold once you edit them."
            .into(),
    ];
    if shaping.is_left_to_hooks {
        lines.push(
            "Your Python functions made the fields below. Events must go through the same ones first.".into(),
        );
    }
    [&lines, notes].concat()
}
