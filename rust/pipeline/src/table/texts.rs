//! Columns as text: as their values are written, or as the keys and symbols that those stand for.

use std::{borrow::Cow, sync::Arc};

use arrow_array::{
    Array, ArrayRef, DictionaryArray, GenericStringArray, Int32Array, Int64Array, LargeStringArray,
    OffsetSizeTrait, StringArray, StringViewArray,
    builder::LargeStringBuilder,
    cast::AsArray,
    types::{Float32Type, Float64Type, Int32Type, Int64Type},
};
use arrow_buffer::NullBuffer;
use arrow_cast::{cast, display::array_value_to_string};
use arrow_schema::{DataType, TimeUnit};
use ettflow_values::{
    interrupt, joined, number, text,
    time::{SECOND, Zone},
    wording::{quoted, shortened},
};

use super::{Column, Table, shared, times::nanos_in};
use crate::{Error, Pass, Result};

/// Text in any of Arrow's layouts, so that none has to be copied.
#[derive(Clone, Debug)]
pub enum Texts {
    Small(StringArray),
    Large(LargeStringArray),
    Viewed(StringViewArray),
    /// Each code that is not null leads to a text that is not.
    Coded(Int32Array, Box<Texts>),
}

impl Texts {
    pub(crate) fn nulls(rows: usize) -> Self {
        Self::Small(StringArray::new_null(rows))
    }

    pub(crate) fn coded(codes: Int32Array, texts: Self) -> Self {
        let is_known = |code: &i32| texts.get(*code as usize).is_some();
        let codes = if texts.gaps().is_some() {
            codes.iter().map(|code| code.filter(is_known)).collect()
        } else {
            codes
        };
        Self::Coded(codes, Box::new(texts))
    }

    /// Joins the texts of each row, and gives none for a row that lacks any.
    pub(crate) fn joined(mut parts: Vec<Self>, separator: &str) -> Self {
        if parts.len() == 1 {
            return parts.remove(0);
        }
        let (mut all, mut whole) = (LargeStringBuilder::with_capacity(0, 0), String::new());
        for row in 0..parts.first().map_or(0, Self::len) {
            let is_whole = joined::join(parts.iter().map(|part| part.get(row)), separator, &mut whole);
            all.append_option(is_whole.then_some(&whole));
        }
        Self::Large(all.finish())
    }

    fn rows(&self) -> &dyn Array {
        match self {
            Self::Small(array) => array,
            Self::Large(array) => array,
            Self::Viewed(array) => array,
            Self::Coded(codes, _) => codes,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.rows().len()
    }

    /// Which rows have a text, unless all do.
    pub(crate) fn gaps(&self) -> Option<&NullBuffer> {
        self.rows().nulls().filter(|nulls| nulls.null_count() > 0)
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Option<&str> {
        match self {
            Self::Small(array) => array.is_valid(row).then(|| array.value(row)),
            Self::Large(array) => array.is_valid(row).then(|| array.value(row)),
            Self::Viewed(array) => array.is_valid(row).then(|| array.value(row)),
            Self::Coded(codes, texts) => codes.is_valid(row).then(|| texts.decode(codes.value(row)))?,
        }
    }

    pub(crate) fn for_engine(&self) -> Box<dyn ettflow_ett::Texts> {
        match self {
            Self::Small(array) if array.null_count() == 0 => Box::new(Gapless(array.clone())),
            Self::Large(array) if array.null_count() == 0 => Box::new(Gapless(array.clone())),
            _ => Box::new(self.clone()),
        }
    }

    fn decode(&self, code: i32) -> Option<&str> {
        self.get(code as usize)
    }

    pub fn iter(&self) -> impl Iterator<Item = Option<&str>> + Clone {
        (0..self.len()).map(|row| self.get(row))
    }

    pub fn array(&self) -> ArrayRef {
        match self {
            Self::Coded(codes, texts) => Arc::new(DictionaryArray::new(codes.clone(), texts.array())),
            _ => self.rows().slice(0, self.len()),
        }
    }

    pub(crate) fn large(&self) -> Result<LargeStringArray> {
        Ok(cast(&self.array(), &DataType::LargeUtf8)?.as_string().clone())
    }

    /// As plain strings, with 64-bit offsets only if it needs them.
    pub fn plain(&self) -> Result<ArrayRef> {
        if let Self::Small(_) = self {
            return Ok(self.array());
        }
        let large = self.large()?;
        Ok(cast(&large, &DataType::Utf8).unwrap_or_else(|_| Arc::new(large)))
    }

    /// Each text by a rule of [`text`] that leaves a plain name alone. Nearly always that is all of them.
    fn each(self, rule: fn(&str) -> Option<Cow<'_, str>>, threads: Option<usize>) -> Self {
        let stands = |written: &str| rule(written).is_some_and(|ruled| ruled == written);
        let all_stand = match &self {
            Self::Coded(codes, texts) => {
                return Self::coded(codes.clone(), texts.as_ref().clone().each(rule, threads));
            }
            Self::Small(array) => all_stand_shared(array, stands, threads),
            Self::Large(array) => all_stand_shared(array, stands, threads),
            Self::Viewed(array) => array.iter().flatten().all(|written| {
                (written.is_ascii() && text::is_plainly_a_name(written.as_bytes())) || stands(written)
            }),
        };
        if all_stand { self } else { self.iter().map(|written| rule(written?)).collect() }
    }
}

fn all_stand_shared<O: OffsetSizeTrait>(
    array: &GenericStringArray<O>,
    stands: impl Fn(&str) -> bool + Sync,
    threads: Option<usize>,
) -> bool {
    let (rows, each) = (array.len(), shared::rows_each(array.len(), threads));
    let pieces = (0..rows).step_by(each).map(|first| array.slice(first, each.min(rows - first)));
    shared::all(pieces, |piece| all_stand(&piece, &stands))
}

fn all_stand<O: OffsetSizeTrait>(array: &GenericStringArray<O>, stands: impl Fn(&str) -> bool) -> bool {
    /// Few enough for their bytes to stay in the cache between the two looks at them.
    const ROWS: usize = 1024;
    let (offsets, bytes) = (array.value_offsets(), array.value_data());
    (0..array.len()).step_by(ROWS).all(|first| {
        let offsets = &offsets[first..=array.len().min(first + ROWS)];
        let joined = &bytes[offsets[0].as_usize()..offsets[offsets.len() - 1].as_usize()];
        let lengths = offsets.iter().zip(&offsets[1..]).map(|(&start, &end)| (end - start).as_usize() as u32);
        if text::are_plainly_names(joined, lengths) {
            return true;
        }
        let is_ascii = joined.is_ascii();
        offsets.windows(2).zip(first..).all(|(ends, row)| {
            (is_ascii && text::is_plainly_a_name(&bytes[ends[0].as_usize()..ends[1].as_usize()]))
                || array.is_null(row)
                || stands(array.value(row))
        })
    })
}

impl<S: AsRef<str>> FromIterator<Option<S>> for Texts {
    fn from_iter<I: IntoIterator<Item = Option<S>>>(texts: I) -> Self {
        Self::Large(texts.into_iter().collect())
    }
}

impl ettflow_ett::Texts for Texts {
    fn get(&self, row: usize) -> &str {
        self.get(row).unwrap_or_default()
    }
}

/// The usual layouts with no gap, which the transducer reads faster when it need not ask which it is.
struct Gapless<O: OffsetSizeTrait>(GenericStringArray<O>);

impl<O: OffsetSizeTrait> ettflow_ett::Texts for Gapless<O> {
    fn get(&self, row: usize) -> &str {
        self.0.value(row)
    }
}

impl Table {
    /// The key that these columns make together, or None if they are none.
    pub fn keys(&self, columns: &[String], pass: &mut Pass) -> Result<Option<Texts>> {
        let parts = columns.iter().map(|name| self.column(name)?.names(pass)).collect::<Result<Vec<_>>>()?;
        let keys = (!parts.is_empty()).then(|| Texts::joined(parts, joined::SEPARATOR));
        Ok(keys.inspect(|keys| pass.limit_lengths("key", keys.iter())))
    }
}

impl Column {
    pub(crate) fn is_text(&self) -> bool {
        match self.values.data_type() {
            DataType::Dictionary(_, values) => values.is_string(),
            other => other.is_string(),
        }
    }

    /// The key, symbol or label that each value stands for.
    pub fn names(&self, pass: &mut Pass) -> Result<Texts> {
        let written = self.written(pass)?;
        interrupt::check()?;
        Ok(if self.values.data_type().is_numeric() {
            written
        } else {
            written.each(text::name, pass.threads)
        })
    }

    /// Text without unseen differences. Empty text is null.
    pub fn tidied(&self, pass: &mut Pass) -> Result<Texts> {
        Ok(self
            .written(pass)?
            .each(|written| Some(text::tidy(written)).filter(|tidy| !tidy.is_empty()), pass.threads))
    }

    /// Text as it is, and any other value as its name.
    pub(crate) fn written(&self, pass: &mut Pass) -> Result<Texts> {
        let values = &self.values;
        let by_cast = |to| self.holding(cast(values, &to)?).written(&mut Pass::plain());
        Ok(match values.data_type() {
            DataType::Utf8 => Texts::Small(values.as_string().clone()),
            DataType::LargeUtf8 => Texts::Large(values.as_string().clone()),
            DataType::Utf8View => Texts::Viewed(values.as_string_view().clone()),
            _ if self.is_all_null() => Texts::nulls(self.len()),
            DataType::Dictionary(..) if self.is_text() => {
                let coded = values.as_any_dictionary();
                let codes = cast(coded.keys(), &DataType::Int32)?.as_primitive::<Int32Type>().clone();
                Texts::coded(codes, self.holding(coded.values().clone()).written(pass)?)
            }
            DataType::Dictionary(..) | DataType::RunEndEncoded(..) => self.plain()?.written(pass)?,
            DataType::Boolean => values.as_boolean().iter().map(|flag| flag.map(text::of_flag)).collect(),
            DataType::Float16 => by_cast(DataType::Float32)?,
            DataType::Float32 => {
                values.as_primitive::<Float32Type>().iter().map(|float| text::of_float(float?)).collect()
            }
            DataType::Float64 => self.floats_written()?,
            DataType::Duration(_) => by_cast(DataType::Int64)?,
            DataType::Date64 => by_cast(DataType::Date32)?,
            DataType::Timestamp(unit, zone) => self.timestamps_written(*unit, zone.as_deref())?,
            DataType::FixedSizeBinary(16) if self.is_uuid() => {
                let ids = values.as_fixed_size_binary().iter();
                ids.map(|id| uuid::Uuid::from_slice(id?).ok().map(|id| id.to_string())).collect()
            }
            DataType::Binary
            | DataType::LargeBinary
            | DataType::BinaryView
            | DataType::FixedSizeBinary(_) => {
                let bytes = cast(values, &DataType::LargeBinary)?;
                let bytes = bytes.as_binary::<i64>();
                self.each_row(pass, |row| {
                    str::from_utf8(bytes.value(row)).map(Some).map_err(|_| "is not text in UTF-8")
                })?
            }
            nested if nested.is_nested() => self.each_row(pass, |_| {
                Err::<Option<&str>, _>(format!("is a {}, not a single value", self.kind()))
            })?,
            decimal if decimal.is_decimal() => {
                by_cast(DataType::LargeUtf8)?.iter().map(|digits| digits.map(without_last_zeros)).collect()
            }
            _ => by_cast(DataType::LargeUtf8)?,
        })
    }

    /// What `read` makes of each row that is not null. A row that it refuses, with the problem, is a fault.
    pub(super) fn each_row<T, P: ToString, All: FromIterator<Option<T>>>(
        &self,
        pass: &mut Pass,
        mut read: impl FnMut(usize) -> Result<Option<T>, P>,
    ) -> Result<All> {
        let nulls = self.values.logical_nulls();
        let cell = |row| {
            interrupt::check_at(row)?;
            match nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                true => Ok(None),
                false => read(row).or_else(|problem| pass.fault(self, row, problem).map(|()| None)),
            }
        };
        Ok((0..self.len()).map(cell).collect::<Result<Vec<_>>>()?.into_iter().collect())
    }

    fn floats_written(&self) -> Result<Texts> {
        let floats = self.values.as_primitive::<Float64Type>();
        // Ids with a gap, as pandas holds them, are many times quicker to write as integers.
        let whole = |float: Option<f64>| match float {
            Some(float) if float.is_infinite() => None,
            _ => float.map_or(Ok(None), number::whole).ok(),
        };
        match floats.iter().map(whole).collect::<Option<Int64Array>>() {
            Some(integers) => self.holding(Arc::new(integers)).written(&mut Pass::plain()),
            None => Ok(floats.iter().map(|float| text::of_float(float?)).collect()),
        }
    }

    /// As Arrow's C++ writes them, which models that have such keys or symbols rely on.
    fn timestamps_written(&self, unit: TimeUnit, zone: Option<&str>) -> Result<Texts> {
        let (clocks, ticks) =
            (Zone::new(zone.unwrap_or("UTC")).map_err(Error::Data)?, SECOND / nanos_in(unit));
        let ending = zone.map_or("", |_| if clocks.is_utc() { "Z" } else { "%z" });
        let written = |time: i64| {
            let fraction = if ticks > 1 {
                format!(".{}", &(ticks + time.rem_euclid(ticks)).to_string()[1..])
            } else {
                String::new()
            };
            clocks
                .format(time.div_euclid(ticks), &format!("%Y-%m-%d %H:%M:%S{fraction}{ending}"))
                .unwrap_or(time.to_string())
        };
        Ok(cast(&self.values, &DataType::Int64)?
            .as_primitive::<Int64Type>()
            .iter()
            .map(|time| time.map(written))
            .collect())
    }

    fn is_uuid(&self) -> bool {
        self.metadata
            .as_ref()
            .and_then(|metadata| metadata.get("ARROW:extension:name"))
            .is_some_and(|name| name == "arrow.uuid")
    }

    /// One value of any type as text, lists included.
    fn displayed(&self, row: usize) -> String {
        array_value_to_string(&self.values, row).unwrap_or_else(|_| format!("a {}", self.kind()))
    }

    /// One value, for a message.
    pub(crate) fn shown(&self, row: usize) -> String {
        let is_simple = self.is_text() || self.values.data_type().is_primitive();
        let one = is_simple
            .then(|| self.holding(self.values.slice(row, 1)).written(&mut Pass::plain()).ok())
            .flatten();
        match one.as_ref().and_then(|one| one.get(0)) {
            Some(written) if self.is_text() => quoted(written),
            Some(written) => written.to_owned(),
            None => shortened(&self.displayed(row)),
        }
    }
}

fn without_last_zeros(digits: &str) -> &str {
    if digits.contains('.') { digits.trim_end_matches('0').trim_end_matches('.') } else { digits }
}
