//! How much may be held. The daemon's defaults are lower than the library's, to fit a gateway with 1 GB.

/// The library's default `max_keys` for a detector, `changes` and `carry`.
pub const KEYS: u64 = 10_000_000;
/// And for rules, windows and regressions, whose keys hold more.
pub const HEAVY_KEYS: u64 = 5_000_000;
pub const STATES: u64 = 1_000_000;

pub const GATEWAY_KEYS: u64 = 500_000;
pub const GATEWAY_STATES: u64 = 100_000;
/// In the daemon, a key or a symbol has at most this many bytes.
pub const LONGEST_NAME: usize = 512;

/// A `template` step learns so many templates,
pub const TEMPLATES: usize = 10_000;
/// and so many with one length and first word, with all of which it may compare a line.
pub const TEMPLATES_COMPARED: usize = 256;
/// It looks at so many bytes of a line.
pub const LONGEST_LINE: usize = 4096;

/// The daemon's limit on keys, given one that may be a default of the library.
pub fn keys_on_a_gateway(max_keys: u64) -> u64 {
    if [KEYS, HEAVY_KEYS].contains(&max_keys) { GATEWAY_KEYS } else { max_keys }
}
