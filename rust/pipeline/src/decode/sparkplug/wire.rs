//! The parts of Sparkplug B's protocol buffers that are read (Eclipse Sparkplug 3.0, chapter 6).
//!
//! Nested messages stay bytes until they are needed, so that their number and depth can be limited first.

use prost::Message;

use crate::spec::Json;

const INT8: u32 = 1;
const INT16: u32 = 2;
const INT32: u32 = 3;
const INT64: u32 = 4;
const BOOLEAN: u32 = 11;
const DATETIME: u32 = 13;

#[derive(Message)]
pub struct Payload {
    /// In milliseconds, as all its times are.
    #[prost(uint64, optional, tag = "1")]
    pub timestamp: Option<u64>,
    #[prost(bytes = "vec", repeated, tag = "2")]
    pub metrics: Vec<Vec<u8>>,
    #[prost(bytes = "vec", optional, tag = "5")]
    pub body: Option<Vec<u8>>,
}

#[derive(Message)]
pub struct Template {
    #[prost(bytes = "vec", repeated, tag = "2")]
    pub metrics: Vec<Vec<u8>>,
    #[prost(bool, tag = "5")]
    pub is_definition: bool,
}

#[derive(Message)]
pub struct Metric {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(uint64, optional, tag = "2")]
    pub alias: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    pub timestamp: Option<u64>,
    #[prost(uint32, tag = "4")]
    pub datatype: u32,
    #[prost(bool, tag = "5")]
    pub is_historical: bool,
    #[prost(bool, tag = "7")]
    is_null: bool,
    #[prost(uint32, optional, tag = "10")]
    int: Option<u32>,
    #[prost(uint64, optional, tag = "11")]
    long: Option<u64>,
    #[prost(float, optional, tag = "12")]
    float: Option<f32>,
    #[prost(double, optional, tag = "13")]
    double: Option<f64>,
    #[prost(bool, optional, tag = "14")]
    flag: Option<bool>,
    #[prost(string, optional, tag = "15")]
    text: Option<String>,
    #[prost(bytes = "vec", optional, tag = "18")]
    pub template: Option<Vec<u8>>,
}

impl Metric {
    pub fn bits(&self) -> Option<u64> {
        self.long.or(self.int.map(u64::from))
    }

    /// Whether it is an integer that says nothing of its type, and has its highest bit set.
    pub fn may_be_negative(&self) -> bool {
        self.datatype == 0 && (self.int > Some(i32::MAX as u32) || self.long > Some(i64::MAX as u64))
    }

    /// Integers travel unsigned, and only a birth need say of which type they are.
    pub fn value(&self, datatype: u32) -> Json {
        match (self.bits(), datatype) {
            _ if self.is_null => Json::Null,
            (Some(bits), INT8) => (bits as i8).into(),
            (Some(bits), INT16) => (bits as i16).into(),
            (Some(bits), INT32) => (bits as i32).into(),
            (Some(bits), INT64) => (bits as i64).into(),
            (Some(bits), DATETIME) => super::iso_of(bits).into(),
            (Some(bits), _) => bits.into(),
            // By its digits, so that 0.1 stays 0.1.
            (None, _) => (self.double.or(self.float.and_then(|float| float.to_string().parse().ok())))
                .map(Json::from)
                .or(self.flag.map(Json::from))
                .unwrap_or_else(|| self.text.clone().into()),
        }
    }
}

/// The command that has a node send its births again.
pub fn rebirth(time: u64) -> Vec<u8> {
    let (name, timestamp) = ("Node Control/Rebirth".into(), Some(time));
    let metric = Metric { name, timestamp, datatype: BOOLEAN, flag: Some(true), ..Metric::default() };
    Payload { timestamp, metrics: vec![metric.encode_to_vec()], body: None }.encode_to_vec()
}
