//! The daemon's checkpoint. Each detector, set of rules, slicer and step in it is a file with its own version.

use std::{collections::BTreeMap, io};

use serde::{Deserialize, Serialize};

pub use crate::v1::checkpoint::Seen;
use crate::{Error, File, Options, encoding::decode};

pub struct Checkpoint {
    /// The spec that was in force, with every default filled in.
    pub spec: Options,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FieldType {
    Number,
    Flag,
    Text,
}

/// The nanoseconds, in all the life of a state directory, by which the clock has moved with no time passing.
/// They are totals, so that turns can be joined or lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lapses {
    /// By being set.
    pub stepped: i64,
    /// While the daemon was stopped, or refused events.
    pub away: i64,
    /// Likewise, or while it did not hear the broker.
    pub cut_off: i64,
}

/// What devices' times have shown since nobody was listening.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outage {
    /// When it began, by their clocks.
    pub since: i64,
    /// The latest time from within it, and when that came.
    pub backlog: Option<(i64, i64)>,
}

stored! {
    State {
        /// Each under a figure's name and its labels.
        counts: Vec<(Vec<String>, u64)>,
        /// By stream.
        seen: BTreeMap<String, Seen>,
        /// By stream, the named fields that an event has had.
        carried: BTreeMap<String, Vec<String>>,
        /// By stream.
        autumns: BTreeMap<String, Autumn>,
        /// Sparkplug's edge nodes, by stream and then by group and name.
        nodes: BTreeMap<String, BTreeMap<(String, String), Node>>,
        rules: BTreeMap<String, (Source, Matching)>,
        detectors: BTreeMap<String, (Source, Detection)>,
    }

    /// How far a recorded stream is into the hour that its clocks repeat.
    Autumn {
        /// The time of its latest event, to within that hour.
        latest: Option<i64>,
        /// The time of its latest event, if that was in the hour.
        previous: Option<i64>,
        by_sender: BTreeMap<String, i64>,
    }

    Node {
        /// The `bdSeq` of its birth.
        session: Option<u64>,
        /// The time of its latest message, in milliseconds.
        latest: Option<u64>,
        /// Its own metrics are under the empty name.
        devices: BTreeMap<String, Born>,
    }

    /// What a birth has said.
    Born {
        is_dead: bool,
        aliases: BTreeMap<u64, String>,
        /// Each one's data type, and a digest of its latest value.
        metrics: BTreeMap<String, (u32, u64)>,
    }

    /// What detectors and rules have in common.
    Source {
        #[serde(with = "serde_bytes")]
        slicer: Vec<u8>,
        forgot_at: Option<i64>,
        inputs: BTreeMap<String, Input>,
        /// The type that each hook gets each field in, by the hook's place and name.
        field_types: BTreeMap<String, BTreeMap<String, FieldType>>,
        timekeeping: Timekeeping,
    }

    Timekeeping {
        /// At its last turn.
        lapses: Option<Lapses>,
        steady: Option<i64>,
        /// The time in which nobody was listening, and that is yet to be accounted for.
        deaf: i64,
        /// The clock's steps that devices' times have not taken so far.
        unfollowed: i64,
        /// The steps forward that the state has taken, and some devices may not have.
        followed: i64,
        outage: Option<Outage>,
        /// The start and length of each time that counts for nobody, until the watermark reaches it. In order.
        holes: Vec<(i64, i64)>,
    }

    /// One stream's way in: the fields that hooks get beside the named ones, and the steps.
    Input { other_fields: Vec<String>, chain: Vec<Part> }

    /// A step's options as JSON, and its state.
    Part {
        options: String,
        #[serde(with = "serde_bytes")]
        state: Vec<u8>,
    }

    Matching {
        #[serde(with = "serde_bytes")]
        rules: Vec<u8>,
        /// What was lost at a limit since the last alert that said so.
        unreported: Vec<(String, u64)>,
        reported_at: Option<i64>,
        alarms: Alarms,
    }

    Detection {
        #[serde(with = "serde_bytes")]
        detector: Vec<u8>,
        model_file: Option<Digest>,
        chain: Vec<Part>,
        trails: Trails,
        alarms: Alarms,
        /// The watermark of the rules behind each stream that rules produce.
        promised: BTreeMap<String, i64>,
        mode: String,
        learning: Learning,
        apprentice: Option<Apprentice>,
        rulings: Rulings,
    }

    /// A detector that learns for `span`, and then takes over.
    Apprentice {
        #[serde(with = "serde_bytes")]
        detector: Vec<u8>,
        span: i64,
        learning: Learning,
    }

    /// Those that can be undone, oldest first, and the file of the model before them.
    Rulings {
        #[serde(with = "serde_bytes")]
        unruled: Vec<u8>,
        all: Vec<Ruled>,
    }

    /// `alert` is an id, and `finding` its columns as JSON.
    Ruled { alert: String, message: String, finding: String, is_accepted: bool, is_for_key: bool }

    Alarms {
        /// For the cool-down. Oldest first.
        alerted: Vec<Alerted>,
        alarms: Vec<Alarm>,
        reached: i64,
    }

    Alarm {
        key: Option<String>,
        /// That of its first alert.
        output: String,
        since: i64,
        latest: i64,
        count: u64,
        message: String,
        /// None while its cause is known to stand.
        ends_at: Option<i64>,
        stop: Option<Stop>,
        /// The first fact of each muted change that it stands for, as JSON.
        changes: Vec<String>,
    }

    /// A key that is neither stuck nor silent is back, and has taken `steps_since` then.
    Stop {
        stuck_at: Option<String>,
        is_silent: bool,
        /// How long it took to notice, and may take for a key that stopped at the same time.
        waited: i64,
        longest_wait: i64,
        is_device: bool,
        steps_since: u8,
        /// It was cleared by hand, and has not been heard since.
        is_dismissed: bool,
    }

    /// The latest events, oldest first.
    Trails { symbols: Vec<String>, events: Vec<Trace> }

    /// `key` is a hash, and `symbol` an index.
    Trace { key: u64, symbol: u32, time: i64 }

    /// The SHA-256, in hexadecimal, of `prefix` followed by a file.
    Digest { prefix: String, sha256: String }

    Alerted { key: Option<String>, output: Option<String>, time: i64 }

    Learning { since: Option<i64>, first_heard: Option<i64>, reached: Option<i64>, is_over: bool }
}

impl Checkpoint {
    pub fn write(&self, out: impl io::Write) -> io::Result<()> {
        File::new("checkpoint", &self.spec).map_err(io::Error::other)?.write_with("state", &self.state, out)
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        File::new("checkpoint", &self.spec)?.seal_with("state", &self.state)
    }

    pub(crate) fn read(mut file: File) -> Result<Self, Error> {
        Ok(Self { spec: file.header_as()?, state: decode(&file.take("state")?)? })
    }
}
