//! Foresees whether a small call could pass `max_states`. To take one back costs a copy of the model.

use hashbrown::HashMap;

use crate::{
    error::Error,
    events::Slice,
    keys::Lane,
    learn::{Following, LearningRun, check_room},
    model::Model,
    options::Options,
    run::RunRules,
};

/// Errs towards yes. It fails where the call is sure to.
pub fn may_outgrow(
    model: &Model,
    lane: &Lane<LearningRun>,
    options: &Options,
    slice: &Slice,
) -> Result<bool, Error> {
    let is_near = model.states.len() + slice.len() > options.max_states;
    let has_stops = options.hours.is_some() || slice.has_pauses();
    if !is_near || has_stops || options.sheds_load || model.projected || slice.len() > model.states.len() {
        return Ok(is_near);
    }
    let rules = RunRules::new(options, model);
    let (mut walker, mut slots) = (Following::new(model, &rules, slice, options, None), HashMap::new());
    // Each event adds one state at most. Where a key goes once the model has grown for it is not known.
    let (mut has_grown, mut added) = (false, 0);
    for position in 0..slice.len() {
        let (key, name) = (slice.key(position), slice.symbol(position));
        let slot = slots.entry(key).or_insert_with(|| Some(lane.copy_of(key)));
        let event = slice.event(position, model.symbol(name), slice.start(position));
        let Some(needs_state) = slot.as_mut().map_or(Some(true), |slot| walker.lacks(slot, &event, options))
        else {
            continue;
        };
        if needs_state && !has_grown {
            check_room(model, options, 1, name)?;
        }
        (added, has_grown, *slot) = (added + usize::from(needs_state || has_grown), true, None);
    }
    Ok(model.states.len() + added > options.max_states)
}
