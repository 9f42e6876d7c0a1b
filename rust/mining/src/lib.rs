//! Finds the short patterns that lead to a label, and writes them as rules.
//!
//! For each label, the [`History`] is cut into `units`. A `search` on two thirds of them proposes patterns,
//! the `guard` tests those on the rest, and `choice` keeps a few. docs/mining.md gives the reasons.

mod choice;
mod folds;
mod guard;
mod history;
mod ladder;
mod looks;
mod matching;
mod pattern;
mod scope;
mod search;
mod stats;
mod text;
mod units;
mod wording;

use ettflow_values::interrupt::Interrupted;
use rayon::ThreadPool;

pub use self::{
    guard::Figures,
    history::History,
    pattern::Pattern,
    text::{Columns, rules},
};
use self::{ladder::Ladder, looks::Seen, search::Search};

/// The chance that meaningless labels give any pattern at all is at most this.
const SIGNIFICANCE: f64 = 0.025;
/// The search must see a pattern come true so often, and the guard twice more.
const LEAST_SUPPORT: u32 = 3;
pub const LEAST_OCCURRENCES: usize = LEAST_SUPPORT as usize + 2;

pub struct Label {
    pub name: String,
    /// What people are told that it is.
    pub title: String,
    /// The key and the time of each time that it happened, in order.
    pub marks: Vec<(u32, i64)>,
}

#[derive(Clone, Copy)]
pub struct Options {
    /// The nanoseconds by which a warning may come before a label. With none, labels are of whole runs.
    pub before: Option<i64>,
    pub min_precision: f64,
}

/// What was found for one label.
pub struct Findings {
    pub label: Label,
    /// The share of all alerts that would be right, if every event gave one.
    pub chance: f64,
    /// Few keys have the label, or many have it at once, so some were held out by time.
    pub holds_out_time: bool,
    /// The nanoseconds for which an alert stands in for later matches of its key.
    pub hold_off: i64,
    /// Those that are strong enough to run come first.
    pub patterns: Vec<Finding>,
    /// Where there is none, the words of one that fires only once the label has come.
    pub aftermath: Option<String>,
}

pub struct Finding {
    pub pattern: Pattern,
    pub figures: Figures,
    pub is_strong: bool,
    /// Such as "door_open, feed_slow within 20 min".
    pub words: String,
    /// The words, and then the figures.
    pub sentence: String,
}

/// Is told the share of the work that is done, and may stop it.
pub type Progress<'a, E> = &'a mut dyn FnMut(f64) -> Result<(), E>;

/// The result does not depend on the number of threads.
pub fn mine<E: From<Interrupted>>(
    history: &History,
    labels: Vec<Label>,
    options: Options,
    pool: &ThreadPool,
    progress: Progress<E>,
) -> Result<Vec<Findings>, E> {
    let (ladder, mut all) = (Ladder::new(history, options.before), Vec::new());
    let mut search = Search::new(history, &ladder, pool);
    let count = labels.len() as f64;
    for (done, label) in labels.into_iter().enumerate() {
        let mut progress = |share| progress((done as f64 + share) / count);
        let Seen { units, chosen, aftermath } =
            looks::at(&label, &mut search, (options, SIGNIFICANCE / count), &mut progress)?;
        let finding = |guard::Proven { pattern, figures, .. }| {
            let words = wording::pattern(&pattern, history);
            let sentence =
                format!("{words}: {}", wording::figures(&figures, &label.title, options.before.is_some()));
            Finding {
                is_strong: figures.precision() >= options.min_precision,
                pattern,
                figures,
                words,
                sentence,
            }
        };
        let patterns: Vec<_> = chosen.into_iter().map(finding).collect();
        let strong = patterns.iter().filter(|found| found.is_strong).map(|found| &found.pattern);
        all.push(Findings {
            label,
            chance: units.chance(|_| true),
            holds_out_time: units.holds_out_time,
            hold_off: ladder.hold_off(strong),
            patterns,
            aftermath: aftermath.map(|found| wording::pattern(&found.pattern, history)),
        });
    }
    Ok(all)
}
