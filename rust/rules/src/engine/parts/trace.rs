//! Puts what several parts did into the order in which one engine would have done it.
//!
//! Serial numbers order all that happens. In a part they leap at each event, to a block that its position in the
//! whole call decides, so those that events cause compare across parts as they are. Those that timers cause only
//! count on from the part's last event, and are moved afterwards: to the upper half of the block of the event,
//! of any part, that the timer followed.

use std::ops::Range;

use super::dealing::PARTS;
use crate::{
    columns::MAX_ITEMS,
    matcher::Timer,
    value::{Row, Value},
};

const BLOCK: u64 = 1 << 32;
/// With these two limits, no block and no serial number overflows.
pub const MOST_EVENTS: usize = 1 << 30;
pub const LONGEST_BURST: usize = 1 << 22;

/// A column holds at least this many times as many bytes of text as items of lists.
const BYTES_PER_ITEM: usize = 10;

#[derive(Default)]
pub struct Trace {
    /// Where the block before the first event begins. The state's own serial numbers are less.
    base: u64,
    /// For each row that was reported, a serial number and its stream.
    pub rows: Vec<u64>,
    pub streams: Vec<u32>,
    /// For each partition and key, the serial number of its opening. A key from before the call has its own number.
    pub keys: Vec<Vec<u64>>,
    firings: Vec<Firing>,
    /// Of all rows.
    weight: usize,
}

struct Firing {
    timer: Timer,
    serials: Range<u64>,
    /// Where [`align`] puts the first of them.
    moved_to: u64,
}

impl Trace {
    pub fn after(serial: u64) -> Self {
        Self { base: (serial + 1).next_multiple_of(BLOCK), ..Self::default() }
    }

    /// The serial number once the call has come to so many events.
    #[inline]
    pub fn block(&self, events: usize) -> u64 {
        self.base + events as u64 * BLOCK
    }

    /// Notes a row. Returns false if the part may have passed its share of what a result can hold.
    #[inline]
    pub fn reported(&mut self, stream: usize, row: &Row, serial: u64) -> bool {
        self.rows.push(serial);
        self.streams.push(stream as u32);
        self.weight += row.iter().map(weight).sum::<usize>();
        self.weight <= BYTES_PER_ITEM * MAX_ITEMS as usize / PARTS
    }

    /// A timer has fired, and caused these.
    pub fn fired(&mut self, timer: Timer, serials: Range<u64>) {
        self.firings.extend((!serials.is_empty()).then_some(Firing { timer, serials, moved_to: 0 }));
    }

    /// A serial number of this part, as it compares with those of the others.
    pub fn aligned(&self, serial: u64) -> u64 {
        let next = self.firings.get(self.firings.partition_point(|firing| firing.serials.end <= serial));
        let cause = next.filter(|firing| firing.serials.contains(&serial));
        cause.map_or(serial, |firing| firing.moved_to + (serial - firing.serials.start))
    }
}

#[inline]
fn weight(value: &Value) -> usize {
    match value {
        Value::Text(text) => text.len(),
        Value::List(items) => items.iter().map(|item| BYTES_PER_ITEM + weight(item)).sum(),
        _ => 0,
    }
}

/// Goes through all parts' timers in their order of firing.
pub fn align(mut traces: Vec<&mut Trace>, events_before: impl Fn(i64) -> usize) {
    let (mut done, mut free) = (vec![0; traces.len()], 0);
    loop {
        let next = |(part, trace): (usize, &&mut Trace)| {
            let Timer { due, is_absence, serial, .. } = trace.firings.get(done[part])?.timer;
            Some((due, is_absence, trace.aligned(serial), part))
        };
        let Some((due, .., part)) = traces.iter().enumerate().filter_map(next).min() else { break };
        let block = traces[part].block(events_before(due));
        let firing = &mut traces[part].firings[done[part]];
        firing.moved_to = free.max(block + BLOCK / 2);
        free = firing.moved_to + (firing.serials.end - firing.serials.start);
        done[part] += 1;
    }
    for trace in traces {
        let (mut rows, mut keys) = (std::mem::take(&mut trace.rows), std::mem::take(&mut trace.keys));
        rows.iter_mut().chain(keys.iter_mut().flatten()).for_each(|serial| *serial = trace.aligned(*serial));
        (trace.rows, trace.keys) = (rows, keys);
    }
}
