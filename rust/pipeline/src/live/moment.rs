//! All that the gateway's clock and connections decide about one turn.

pub use ettflow_store::latest::checkpoint::Lapses;

#[derive(Clone, Default)]
pub struct Moment {
    pub now: i64,
    /// The streams that nobody was listening to, whose silence does not count.
    pub unheard: Vec<String>,
    /// Whether what waited for those streams meanwhile is still coming in.
    pub is_catching_up: bool,
    pub lapses: Lapses,
    /// Whether a recording ends here, so that no event is worth waiting for.
    pub is_last: bool,
    /// The pipeline fills these in, in a backlog: when events came that have times, with the latest so far.
    pub landmarks: Vec<(i64, i64)>,
}

impl Moment {
    /// The time on a clock that never steps, and stands still while the daemon is away.
    pub fn steady(&self) -> i64 {
        self.now.saturating_sub(self.lapses.stepped).saturating_sub(self.lapses.away)
    }

    pub fn hears(&self, stream: &str) -> bool {
        !self.unheard.iter().any(|unheard| unheard == stream)
    }
}
