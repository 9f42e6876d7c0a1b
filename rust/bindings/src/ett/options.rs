//! Arguments that come as dicts. The Python side has checked their values.

use ettflow_ett::{self as ett, Decay, Kind, Late, Ties, Time};
use pyo3::prelude::*;

use crate::errors::OptionError;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Options {
    decay: Option<(Option<u32>, Option<u64>, Option<Time>)>,
    reuse_states: bool,
    ties: String,
    late: String,
    timed: bool,
    final_symbols: Vec<String>,
    max_states: usize,
    max_keys: usize,
    threads: Option<usize>,
}

impl From<Options> for ett::Options {
    fn from(options: Options) -> Self {
        let Options { reuse_states, timed, final_symbols, max_states, max_keys, threads, .. } = options;
        let decay = options.decay.map(|(key_events, stream_events, time)| Decay {
            key_events: key_events.unwrap_or(Decay::NEVER.key_events),
            stream_events: stream_events.unwrap_or(Decay::NEVER.stream_events),
            time: time.unwrap_or(Decay::NEVER.time),
        });
        let ties = if options.ties == "concurrent" { Ties::Concurrent } else { Ties::Sequential };
        let late = match options.late.as_str() {
            "skip" => Late::Skip,
            "retime" => Late::Retime,
            _ => Late::Raise,
        };
        Self { decay, reuse_states, ties, late, timed, final_symbols, max_states, max_keys, threads }
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Acceptance {
    kind: String,
    symbol: String,
    state: Option<u32>,
    after: Option<String>,
    /// In seconds.
    gap: Option<f64>,
    seen: Option<Vec<String>>,
}

impl TryFrom<Acceptance> for ett::Acceptance {
    type Error = PyErr;

    fn try_from(Acceptance { kind, symbol, state, after, gap, seen }: Acceptance) -> PyResult<Self> {
        let known = Kind::ALL.into_iter().find(|known| known.name() == kind);
        let kind = known.ok_or_else(|| OptionError::new_err(format!("{kind:?} is not a kind of finding")))?;
        Ok(Self {
            kind,
            symbol,
            state,
            after,
            gap: gap.map(|gap| (gap * 1e9) as Time),
            seen: seen.unwrap_or_default(),
        })
    }
}
