//! Patterns and their figures in words.

use ettflow_rules::quoting;
use ettflow_values::wording::{duration, grouped, quoted};

use crate::{Figures, History, Pattern};

/// Such as "fan_off, load_high within 30 min, with no fan_on between".
pub fn pattern(pattern: &Pattern, history: &History) -> String {
    let (shape, name) = (&pattern.shape, |symbol| name(history.name_of(symbol)));
    let steps = shape.repeated().map(|(symbol, repeats)| match repeats {
        1 => name(symbol),
        2 => format!("{} twice", name(symbol)),
        _ => format!("{} {repeats} times", name(symbol)),
    });
    let mut words = steps.collect::<Vec<_>>().join(", ");
    if pattern.within > 0 {
        words += &format!(" within {}", quoting::duration(pattern.within));
    }
    if let Some(symbol) = shape.between {
        words += &format!(", with no {} between", name(symbol));
    }
    if let Some((symbol, wait)) = shape.silence {
        words += &format!(", then no {} for {}", name(symbol), quoting::duration(wait));
    }
    words
}

/// Such as "came before 61 of 90 jams, right 78% of the time, 24 min ahead (by chance, 2%)".
pub fn figures(figures: &Figures, label: &str, is_stream: bool) -> String {
    let (right, all, chance) =
        (grouped(figures.right), grouped(figures.occurrences), percent(figures.chance));
    let caught = match is_stream {
        true => format!("came before {right} of {all} {}", plural(label)),
        false => format!("found {right} of {all} runs labelled {}", name(label)),
    };
    match figures.is_warning() {
        true => format!("{caught}, {} (by chance, {chance})", promise(figures)),
        false => format!("{caught}, {} (by chance, {chance}). {}", rightness(figures), lateness(figures)),
    }
}

/// What a person who gets its alert may expect.
pub fn promise(figures: &Figures) -> String {
    match figures.is_warning() {
        true => format!("{}, {} ahead", rightness(figures), duration(figures.lead as f64)),
        false => format!("{}, but only after the fact", rightness(figures)),
    }
}

fn rightness(figures: &Figures) -> String {
    format!("right {} of the time", percent(figures.precision()))
}

fn lateness(figures: &Figures) -> String {
    let when = match figures.lead {
        0 => "only after the labelled event has come, at that same time".to_owned(),
        lead => format!("only after the labelled event, by {}", duration(-(lead as f64))),
    };
    format!("It fires {when}, so it is no warning")
}

/// Only all of them is 100%, and only none is 0%.
pub fn percent(share: f64) -> String {
    match 100.0 * share {
        ..0.1 if share > 0.0 => "under 0.1%".into(),
        small @ 0.1..0.95 => format!("{small:.1}%"),
        99.0..100.0 => "99%".into(),
        other => format!("{other:.0}%"),
    }
}

/// In quotes, unless it cannot be taken for part of the sentence.
pub fn name(name: &str) -> String {
    let is_plain =
        name.len() <= 40 && name.chars().all(|letter| letter.is_alphanumeric() || "_-./:|".contains(letter));
    if is_plain { name.to_owned() } else { quoted(name) }
}

fn plural(label: &str) -> String {
    let is_noun = label.len() > 2 && label.bytes().all(|byte| byte.is_ascii_lowercase());
    match is_noun
        && !["s", "x", "y", "z", "h", "ed", "en", "ing", "ous", "al"].iter().any(|end| label.ends_with(end))
    {
        true => format!("{label}s"),
        false => format!("cases of {}", name(label)),
    }
}
