//! Tells the two passes of the hour that repeats apart, on a stream whose arrival says nothing of its times.

use ettflow_store::latest::checkpoint::Autumn;
use ettflow_values::time::DAY;

use crate::limits::GATEWAY_KEYS;

/// An event is of the second pass if its sender's clock has stepped back, or if that is nearer to the event before.
pub fn settle(
    autumn: &mut Autumn,
    (early, late): (i64, Option<i64>),
    sender: impl FnOnce() -> String,
    lateness: i64,
) -> i64 {
    let previous = autumn.previous.take();
    autumn.latest = Some(early);
    let is_tonight = |time: &i64| time.abs_diff(early) < DAY as u64;
    if !autumn.by_sender.values().next().is_none_or(is_tonight) {
        autumn.by_sender.clear();
    }
    let Some(late) = late else {
        // Where senders have no names, the next may begin the night anew.
        if previous.is_some() {
            autumn.by_sender.remove(&sender());
        }
        return early;
    };
    let sender = sender();
    let own = autumn.by_sender.get(&sender);
    // A message that is only out of order must not move all that follow, and no lateness may hide the step.
    let has_stepped_back =
        own.is_some_and(|&own| early < own - lateness.clamp((late - early) / 12, (late - early) / 3));
    let is_nearer =
        previous.filter(is_tonight).is_some_and(|time| late.abs_diff(time) < early.abs_diff(time));
    let time = if has_stepped_back || is_nearer { late } else { early };
    if own.is_some() || autumn.by_sender.len() < GATEWAY_KEYS as usize {
        autumn.by_sender.insert(sender, time);
    }
    autumn.previous = Some(time);
    time
}
