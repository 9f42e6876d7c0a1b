//! What a value means, wherever it came from: a file, a frame, MQTT, HTTP or an option.
//!
//! Each question has one answer, here: which key or symbol a value is ([`text`]), whether text is a number
//! ([`number`]), which instant it names ([`time`]), and which field a name stands for ([`field`]).
//! Beside them lies the little else that both engines share: [`shift`], [`interrupt`] and [`crew`].

pub mod crew;
pub mod duration;
pub mod field;
pub mod interrupt;
pub mod joined;
pub mod notation;
pub mod number;
pub mod shift;
pub mod text;
pub mod time;
pub mod wording;
