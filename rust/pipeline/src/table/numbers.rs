//! Columns as numbers and truth values. No value is changed to make it fit.

use std::{cell::OnceCell, sync::Arc};

use arrow_array::{
    BooleanArray, Float64Array, Int64Array,
    cast::AsArray,
    types::{Float32Type, Float64Type, Int32Type, Int64Type},
};
use arrow_cast::cast;
use arrow_schema::DataType;
use ettflow_rules::{self as rules, Type};
use ettflow_values::{
    number::{self, Misfit},
    time::SECOND,
    wording::quoted,
};

use super::Column;
use crate::{Pass, Result};

const MILLISECOND: i64 = SECOND / 1000;

impl Column {
    /// A timestamp, a date or a duration counts in seconds.
    pub(crate) fn floats(&self, pass: &mut Pass) -> Result<Float64Array> {
        let plain = self.plain()?;
        if let Some((ticks, nanos)) = plain.ticks()? {
            return Ok(ticks.unary(|ticks| ticks as f64 / (SECOND / nanos) as f64));
        }
        match plain.values.data_type() {
            DataType::Float32 | DataType::Float64 | DataType::Boolean => {}
            integer if integer.is_integer() => {}
            _ => return plain.parsed(pass, "a number", number::float),
        }
        Ok(cast(&plain.values, &DataType::Float64)?.as_primitive::<Float64Type>().clone())
    }

    /// NaN and infinity are null.
    fn integers(&self, pass: &mut Pass, what: &str, fits: fn(i64) -> bool) -> Result<Int64Array> {
        let checked = |integer: Option<i64>| if integer.is_none_or(fits) { Ok(integer) } else { Err(Misfit) };
        if self.values.data_type().is_signed_integer() {
            let integers = cast(&self.values, &DataType::Int64)?.as_primitive::<Int64Type>().clone();
            if integers.values().iter().all(|&integer| fits(integer)) {
                return Ok(integers);
            }
        } else if self.values.data_type().is_floating() {
            let floats = self.floats(pass)?;
            return self.each_row(pass, |row| {
                number::whole(floats.value(row)).and_then(checked).map_err(|_| format!("is not {what}"))
            });
        }
        self.parsed(pass, what, |text| number::integer(text).and_then(checked))
    }

    pub(crate) fn flags(&self, pass: &mut Pass) -> Result<BooleanArray> {
        match self.values.as_boolean_opt() {
            Some(flags) => Ok(flags.clone()),
            None => self.parsed(pass, "true or false", number::flag),
        }
    }

    fn parsed<T, All: FromIterator<Option<T>>>(
        &self,
        pass: &mut Pass,
        what: &str,
        parse: impl Fn(&str) -> Result<Option<T>, Misfit>,
    ) -> Result<All> {
        if self.plain()?.values.data_type().is_nested() {
            return self.each_row(pass, |_| Err(format!("is not {what}: it is a {}", self.kind())));
        }
        let texts = self.written(pass)?;
        // A stream's batches are of any size, so there a value is judged by itself.
        let (is_whole, mostly_fits) = (pass.is_strict(), OnceCell::new());
        let mostly_fits = || {
            let score = |text| parse(text).map_or(-1, |value| i64::from(value.is_some()));
            *mostly_fits.get_or_init(|| {
                texts.iter().flatten().filter(|text| !number::is_status(text)).map(score).sum::<i64>() > 0
            })
        };
        let (mut gaps, mut example) = (0, "");
        let all = self.each_row(pass, |row| {
            let Some(text) = texts.get(row) else { return Ok(None) };
            parse(text).or_else(|_| {
                let is_gap = number::is_status(text) || (is_whole && number::is_word(text) && mostly_fits());
                (gaps, example) = (gaps + usize::from(is_gap), text);
                is_gap.then_some(None).ok_or_else(|| format!("is not {what}"))
            })
        })?;
        if gaps > 0 {
            let (name, example) = (quoted(&self.name), quoted(example));
            pass.warn(|| format!("{gaps} of {} values of {name} are words such as {example}, and count as missing readings", self.len()))?;
        }
        Ok(all)
    }

    /// As a field of a rule's stream. There, a time is its milliseconds since 1970.
    pub fn typed(&self, ty: &Type, pass: &mut Pass) -> Result<rules::Column> {
        if let Ok(typed) = rules::Column::new(&self.values)
            && typed.ty() == *ty
            && *ty != Type::String
        {
            return Ok(typed);
        }
        let mut source = if *ty == Type::String { self.clone() } else { self.plain()? };
        if let Some((ticks, nanos)) = source.ticks()?.filter(|_| *ty != Type::String) {
            let millis =
                |ticks: i64| (i128::from(ticks) * i128::from(nanos) / i128::from(MILLISECOND)) as i64;
            source = source.holding(Arc::new(ticks.unary::<_, Int64Type>(millis)));
        }
        Ok(match ty {
            Type::Int => {
                let integers = source.integers(pass, "an int", |integer| i32::try_from(integer).is_ok())?;
                rules::Column::Int(integers.unary::<_, Int32Type>(|integer| integer as i32))
            }
            Type::Long => rules::Column::Long(source.integers(pass, "a long", |_| true)?),
            Type::Float => {
                rules::Column::Float(source.floats(pass)?.unary::<_, Float32Type>(|float| float as f32))
            }
            Type::Double => rules::Column::Double(source.floats(pass)?),
            Type::Bool => rules::Column::Bool(source.flags(pass)?),
            Type::String | Type::List(_) => rules::Column::String(source.names(pass)?.large()?),
        })
    }
}
