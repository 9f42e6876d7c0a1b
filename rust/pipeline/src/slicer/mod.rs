//! Streams that arrive out of order, as slices in time order.

mod buffer;
mod feed;

use arrow_array::{Int64Array, cast::AsArray, types::Int64Type};
use ettflow_store::{latest as stored, open};
use ettflow_values::{
    shift::Shift,
    wording::{listed, quoted},
};
use indexmap::IndexMap;

use self::{buffer::Buffer, feed::Feed};
pub use self::{buffer::Timed, feed::Patience};
use crate::{
    Error, Later, Result,
    table::{Column, Table},
};

/// Rows in time order, for each stream that has any.
pub type Slices = Vec<(String, Timed)>;

/// Buffers named streams, and releases their rows up to the watermark: the least, over the streams that are
/// not idle, of the latest time seen less that stream's lateness. The caller supplies the clock as `now`.
pub struct Slicer {
    feeds: IndexMap<String, Feed>,
    /// After a restore, also those of streams that it no longer has.
    buffers: IndexMap<String, Buffer>,
    watermark: Option<i64>,
}

impl Slicer {
    pub fn new(streams: IndexMap<String, Patience>) -> Self {
        let buffers = streams.keys().map(|name| (name.clone(), Buffer::default())).collect();
        Self {
            feeds: streams.into_iter().map(|(name, patience)| (name, Feed::new(patience))).collect(),
            buffers,
            watermark: None,
        }
    }

    /// The time up to which rows have been released. It never goes back.
    pub fn watermark(&self) -> Option<i64> {
        self.watermark
    }

    pub fn buffered(&self) -> usize {
        self.buffers.values().map(Buffer::rows).sum()
    }

    pub(crate) fn waiting(&self) -> impl Iterator<Item = &Table> {
        self.buffers.values().flat_map(Buffer::pieces).map(|piece| &piece.table)
    }

    /// Whether anything depends on `now`.
    pub fn needs_clock(&self) -> bool {
        self.feeds.values().any(|feed| feed.is_live() || feed.patience.idle_after.is_some())
    }

    fn feed(&mut self, stream: &str) -> Result<&mut Feed> {
        let unknown =
            |known| Error::Option(format!("there is no stream {}; the streams are {known}", quoted(stream)));
        let at = self
            .feeds
            .get_index_of(stream)
            .ok_or_else(|| unknown(listed(self.feeds.keys().map(String::as_str))))?;
        Ok(&mut self.feeds[at])
    }

    /// Takes rows of one stream. Gives back those that are behind the watermark, or have no time.
    pub fn push(&mut self, stream: &str, table: Table, times: &Int64Array, now: i64) -> Result<Timed> {
        let (watermark, feed) = (self.watermark, self.feed(stream)?);
        let waits: Vec<bool> = times.iter().map(|time| time.is_some() && time >= watermark).collect();
        let is_late: Vec<bool> = waits.iter().map(|waits| !waits).collect();
        let part = |chosen: &[bool]| {
            let times =
                times.values().iter().zip(chosen).filter_map(|(&time, &is_chosen)| is_chosen.then_some(time));
            Ok::<_, Error>(Timed { table: table.clone().filter(chosen.to_vec())?, times: times.collect() })
        };
        let (waiting, late) = (part(&waits)?.sorted()?, part(&is_late)?);
        if !times.is_empty() {
            feed.hear(now, times.iter().max().flatten(), None);
        }
        self.buffers[stream].add(waiting);
        Ok(late)
    }

    /// Says that no row earlier than `time` will come, as a heartbeat does.
    pub fn promise(&mut self, stream: &str, time: i64, now: i64) -> Result<()> {
        self.feed(stream).map(|feed| feed.hear(now, None, Some(time)))
    }

    /// Says that nobody has listened to this stream since the last call, so that it was not silent.
    pub fn hold(&mut self, stream: &str, now: i64) -> Result<()> {
        self.feed(stream).map(|feed| feed.hold(now))
    }

    /// Moves the watermark, and gives the rows up to and including it.
    pub fn release(&mut self, now: i64) -> Result<Slices> {
        let mark = self.mark(now);
        self.release_to(mark)
    }

    /// Where the streams let the watermark go by now.
    pub(crate) fn mark(&mut self, now: i64) -> Option<i64> {
        self.feeds.values_mut().for_each(|feed| feed.listen(now));
        // A stream that is waited for and has yet to speak has no mark, which is less than any.
        let least = self.feeds.values().filter(|feed| !feed.is_idle()).map(|feed| feed.mark(now)).min();
        let mark = least.unwrap_or_else(|| self.idle_mark(now));
        if self.feeds.values().any(Feed::is_live) { mark.map(|mark| mark.min(now)) } else { mark }
    }

    /// Gives every waiting row, and moves the watermark to the last of them.
    pub fn flush(&mut self) -> Result<Slices> {
        self.release_to(self.last_time())
    }

    /// Of the waiting rows.
    pub(crate) fn last_time(&self) -> Option<i64> {
        self.buffers.values().flat_map(Buffer::pieces).filter_map(|piece| piece.times().last()).max().copied()
    }

    pub(crate) fn waiting_times(&self) -> impl Iterator<Item = i64> {
        self.buffers.values().flat_map(Buffer::pieces).flat_map(|piece| piece.times()).copied()
    }

    pub(crate) fn middle_time(&self) -> Option<i64> {
        let mut times: Vec<i64> = self.waiting_times().collect();
        times.len().checked_sub(1).map(|last| *times.select_nth_unstable(last / 2).1)
    }

    /// The time that the next event of the foremost live stream would have.
    pub(crate) fn present(&self, now: i64) -> Option<i64> {
        self.feeds.values().filter_map(|feed| feed.present(now)).max()
    }

    /// As [`Self::present`], by the devices' clocks even where those are ahead.
    pub(crate) fn expected(&self, now: i64) -> Option<i64> {
        self.feeds.values().filter_map(|feed| Some(feed.present(now)?.saturating_add(feed.ahead()))).max()
    }

    /// How far a stream that is waited for lies behind the foremost.
    pub(crate) fn lag(&self, stream: &str, now: i64) -> Option<i64> {
        let feed = self.feeds.get(stream).filter(|feed| !feed.is_idle())?;
        Some(self.present(now)?.min(now).saturating_sub(feed.present(now)?))
    }

    /// Waits for a stream no longer, until it is next heard.
    pub(crate) fn pass_over(&mut self, stream: &str) -> Result<()> {
        self.feed(stream).map(Feed::pass_over)
    }

    /// Says that the clock behind `now` was set, so that the step is no silence.
    pub(crate) fn follow_clock(&mut self, step: i64) {
        self.feeds.values_mut().for_each(|feed| feed.follow_clock(step));
    }

    /// Moves the watermark and the times of the waiting rows.
    pub(crate) fn shift(&mut self, shift: Shift) {
        self.watermark.iter_mut().for_each(|watermark| shift.span(watermark));
        self.feeds.values_mut().for_each(|feed| feed.shift(shift));
        self.buffers.values_mut().for_each(|buffer| buffer.shift(shift));
    }

    /// With every stream idle, their last rows go, and live time goes on from the last event.
    fn idle_mark(&self, now: i64) -> Option<i64> {
        let live = || self.feeds.values().filter(|feed| feed.is_live());
        let lateness = live().map(|feed| feed.patience.lateness.nanos).max().unwrap_or(0);
        let spoken = live().filter_map(|feed| Some((feed.progress.reached?, feed.progress.quiet))).max();
        let gone_on =
            spoken.map(|(reached, quiet)| reached.saturating_add(quiet).min(now).saturating_sub(lateness));
        self.feeds.values().map(|feed| feed.progress.reached).max().flatten().max(gone_on)
    }

    pub(crate) fn release_to(&mut self, mark: Option<i64>) -> Result<Slices> {
        self.watermark = self.watermark.max(mark);
        let Some(watermark) = self.watermark else { return Ok(Vec::new()) };
        let due = self.buffers.iter_mut().filter(|(_, buffer)| buffer.is_due(watermark));
        due.map(|(name, buffer)| Ok((name.clone(), buffer.pop(watermark)?))).collect()
    }

    /// The watermark, the progress of each stream and the waiting rows.
    pub fn save(&self) -> Later<Vec<u8>> {
        let (watermark, buffers) = (self.watermark, self.buffers.clone());
        let progress = self.feeds.iter().map(|(name, feed)| (name.clone(), feed.progress.into())).collect();
        Box::new(move || {
            let mut runs = Vec::new();
            for (name, buffer) in buffers {
                for Timed { mut table, times } in buffer.into_runs()? {
                    table.columns.push(Column::new("", std::sync::Arc::new(Int64Array::from(times))));
                    runs.push((name.clone(), table.to_batch()?));
                }
            }
            Ok(stored::Slicer { watermark, progress, runs }.into_bytes()?)
        })
    }

    /// Goes on from a snapshot, with this slicer's options. After an error, it is as it was.
    pub fn restore(&mut self, saved: &[u8]) -> Result<()> {
        let stored::Slicer { watermark, mut progress, runs } = open::slicer(saved)?;
        let mut buffers: IndexMap<_, _> =
            self.feeds.keys().map(|name| (name.clone(), Buffer::default())).collect();
        for (name, run) in runs {
            let mut table = Table::from(&run);
            let times = table
                .columns
                .pop()
                .and_then(|times| Some(times.values.as_primitive_opt::<Int64Type>()?.values().to_vec()));
            let times = times.ok_or_else(|| Error::corrupted("a slicer's rows have no times"))?;
            buffers.entry(name).or_default().add(Timed { table, times }.sorted()?);
        }
        (self.watermark, self.buffers) = (watermark, buffers);
        self.feeds
            .iter_mut()
            .for_each(|(name, feed)| feed.progress = progress.remove(name).unwrap_or_default().into());
        Ok(())
    }
}
