//! Mines one label: the usual look, and a second one where that leaves a plain question open.

use ettflow_values::interrupt::Interrupted;

use crate::{
    Label, Options, Progress, choice,
    guard::{self, Proven},
    search::Search,
    units::{Look, Units},
};

/// A second look has no share of the significance, so what it finds must be right at least so often.
const PLAIN_TO_SEE: f64 = 0.5;

pub struct Seen {
    pub units: Units,
    pub chosen: Vec<Proven>,
    /// Where nothing warns of a moment, what comes with it or after it.
    pub aftermath: Option<Proven>,
}

pub fn at<E: From<Interrupted>>(
    label: &Label,
    search: &mut Search,
    (options, significance): (Options, f64),
    progress: Progress<E>,
) -> Result<Seen, E> {
    let mut look = |marks: &[(u32, i64)], how, progress: Progress<E>| {
        let units = Units::new(search.history(), marks, options.before, how);
        let mut passed = guard::passed(search, &units, significance, progress)?;
        passed.retain(|found| how == Look::Usual || found.figures.precision() >= PLAIN_TO_SEE);
        Ok::<_, E>((choice::choose(passed, &units, options.min_precision), units))
    };
    let ((mut chosen, units), unseen) = (look(&label.marks, Look::Usual, progress)?, &mut |_| Ok(()));
    let mut aftermath = None;
    match options.before {
        // The failure's own symbol explains every labelled run, and so hides whatever came before it.
        None if chosen.iter().any(is_the_label_itself) => {
            let (mut early, _) = look(&label.marks, Look::WarningsOnly, unseen)?;
            early.retain(|found| chosen.iter().all(|other| other.pattern != found.pattern));
            chosen.splice(
                ..0,
                early.into_iter().filter(|found| found.figures.precision() >= options.min_precision),
            );
        }
        Some(before) if chosen.is_empty() => {
            if units.is_mostly_empty() {
                chosen = look(&label.marks, Look::AmongAllTime, unseen)?.0;
            }
            if chosen.is_empty() {
                let later =
                    Vec::from_iter(label.marks.iter().map(|&(key, time)| (key, time.saturating_add(before))));
                let (after, _) = look(&later, Look::Usual, unseen)?;
                aftermath = after.into_iter().find(|found| found.figures.recall() >= PLAIN_TO_SEE);
            }
        }
        _ => {}
    }
    Ok(Seen { units, chosen, aftermath })
}

fn is_the_label_itself(found: &Proven) -> bool {
    !found.figures.is_warning()
        && found.pattern.shape.silence.is_none()
        && found.figures.recall() >= PLAIN_TO_SEE
}
