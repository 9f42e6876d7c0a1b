//! Columns as times, in nanoseconds since 1970.

use arrow_array::{
    Array, Int64Array,
    cast::AsArray,
    types::{Float64Type, Int64Type},
};
use arrow_cast::cast;
use arrow_schema::{DataType, TimeUnit};
use ettflow_values::time::{FARTHEST, SECOND, Survey, TimeReader, Unreadable, Written, settle_by_order};

use super::{Column, shared};
use crate::{Error, Pass, Result};

type Reading = Result<Option<Written>, Unreadable>;

pub(super) fn nanos_in(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    }
}

impl Column {
    /// The integers behind timestamps, dates or durations, and the nanoseconds in each.
    pub(super) fn ticks(&self) -> Result<Option<(Int64Array, i64)>> {
        let (values, unit) = match self.values.data_type() {
            DataType::Timestamp(unit, _) | DataType::Duration(unit) => (self.values.clone(), *unit),
            DataType::Date32 | DataType::Date64 => {
                (cast(&self.values, &DataType::Date64)?, TimeUnit::Millisecond)
            }
            _ => return Ok(None),
        };
        Ok(Some((cast(&values, &DataType::Int64)?.as_primitive::<Int64Type>().clone(), nanos_in(unit))))
    }

    /// A whole column, whose values settle each other's spelling.
    pub fn times(&self, reader: &TimeReader, pass: &mut Pass) -> Result<Int64Array> {
        let mut survey = Survey::new(reader.clone());
        self.narrow(&mut survey)?;
        self.surveyed_times(&survey, pass)
    }

    /// Rules out the spellings that do not fit this piece of a column.
    pub fn narrow(&self, survey: &mut Survey) -> Result<()> {
        let plain = self.plain()?;
        if !plain.is_text() {
            return Ok(());
        }
        let narrowed = survey.narrow(plain.written(&mut Pass::plain())?.iter());
        narrowed.map_err(|(row, fault)| Error::Cell(plain.bad_cell(row, fault.problem)))
    }

    /// A piece of a column that has been surveyed. The rows' order settles the hour that repeats in autumn.
    pub fn surveyed_times(&self, survey: &Survey, pass: &mut Pass) -> Result<Int64Array> {
        let (plain, reader) = (self.plain()?, &survey.reader);
        if let Some(times) = plain.counted_times(reader, pass.threads)? {
            return Ok(times);
        }
        let (read, mut twice) = (plain.readings(reader, |text| survey.read(text))?, Vec::new());
        let times: Int64Array = plain.each_row(pass, |row| {
            let placed =
                read(row).and_then(|written| written.map(|written| reader.place(written)).transpose());
            let placed = placed.map_err(|fault| fault.problem)?;
            twice.extend(placed.and_then(|(_, late)| Some((row, late?))));
            Ok::<_, String>(placed.map(|(early, _)| early))
        })?;
        let Some(&(first, _)) = twice.first() else { return Ok(times) };
        let rows: Vec<usize> = (0..times.len()).filter(|&row| times.is_valid(row)).collect();
        twice.iter_mut().for_each(|(row, _)| *row = rows.partition_point(|other| other < row));
        let settled = settle_by_order(&times.iter().flatten().collect::<Vec<_>>(), &twice);
        let mut settled =
            settled.ok_or_else(|| Error::Cell(plain.bad_cell(first, reader.unsettled())))?.into_iter();
        Ok(times.iter().map(|time| time.and_then(|_| settled.next())).collect())
    }

    /// Whether this piece ends in an hour that repeats, so that it must be read with the next.
    pub fn ends_unsettled(&self, survey: &Survey) -> Result<bool> {
        let plain = self.plain()?;
        let (read, nulls) =
            (plain.readings(&survey.reader, |text| survey.read(text))?, plain.values.logical_nulls());
        let mut rows =
            (0..plain.len()).rev().filter(|&row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
        let last = rows.find_map(|row| read(row).transpose());
        Ok(matches!(last.map(|written| survey.reader.place(written?)), Some(Ok((_, Some(_))))))
    }

    /// Reads any row by itself, as the events of a stream are, since devices differ and so do batches.
    pub(crate) fn time_by_time<'a>(
        &self,
        reader: &'a TimeReader,
    ) -> Result<impl Fn(usize) -> Reading + use<'a>> {
        let (plain, nulls) = (self.plain()?, self.values.logical_nulls());
        let read = plain.readings(reader, |text| reader.read_text(text))?;
        Ok(
            move |row| {
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) { Ok(None) } else { read(row) }
            },
        )
    }

    /// The times of a column that only needs multiplying, as most do.
    fn counted_times(&self, reader: &TimeReader, threads: Option<usize>) -> Result<Option<Int64Array>> {
        let counts = match (self.values.data_type(), reader.unit_of_integers()) {
            (DataType::Int64, Some(unit)) => Some((self.values.as_primitive::<Int64Type>().clone(), unit)),
            _ if self.is_zoned() || reader.zone.is_utc() => self.ticks()?,
            _ => None,
        };
        let Some((counts, unit)) = counts else { return Ok(None) };
        let limit = (FARTHEST / unit) as u64;
        let all_fit =
            |counts: &[i64]| counts.iter().fold(true, |all, count| all & (count.unsigned_abs() <= limit));
        let each = shared::rows_each(counts.len(), threads);
        if unit == 1 {
            return Ok(shared::all(counts.values().chunks(each), all_fit).then_some(counts));
        }
        let mut nanos = vec![0; counts.len()];
        let scale = |(counts, nanos): (&[i64], &mut [i64])| {
            nanos.iter_mut().zip(counts).for_each(|(nanos, count)| *nanos = count.wrapping_mul(unit));
            all_fit(counts)
        };
        let fits = shared::all(counts.values().chunks(each).zip(nanos.chunks_mut(each)), scale);
        Ok(fits.then(|| Int64Array::new(nanos.into(), counts.nulls().cloned())))
    }

    fn is_zoned(&self) -> bool {
        matches!(self.values.data_type(), DataType::Timestamp(_, Some(_)) | DataType::Duration(_))
    }

    /// Reads any row of a plain column that is not null.
    fn readings<'a>(
        &self,
        reader: &'a TimeReader,
        read_text: impl Fn(&str) -> Reading + 'a,
    ) -> Result<Box<dyn Fn(usize) -> Reading + 'a>> {
        if let Some((ticks, nanos)) = self.ticks()? {
            let is_zoned = self.is_zoned();
            return Ok(Box::new(move |row| {
                Written::new(i128::from(ticks.value(row)) * i128::from(nanos), is_zoned)
            }));
        }
        let written = || self.written(&mut Pass::plain());
        Ok(match self.values.data_type() {
            _ if self.is_text() => {
                let texts = written()?;
                Box::new(move |row| texts.get(row).map_or(Ok(None), &read_text))
            }
            float if float.is_floating() => {
                let floats = cast(&self.values, &DataType::Float64)?.as_primitive::<Float64Type>().clone();
                Box::new(move |row| reader.read_float(floats.value(row)))
            }
            signed if signed.is_signed_integer() => {
                let integers = cast(&self.values, &DataType::Int64)?.as_primitive::<Int64Type>().clone();
                Box::new(move |row| reader.read_integer(integers.value(row)).map(Some))
            }
            number if number.is_numeric() => {
                let digits = written()?;
                Box::new(move |row| digits.get(row).map(|digits| reader.read_number(digits)).transpose())
            }
            _ => {
                let problem = format!("is a {}, not a time", self.kind());
                Box::new(move |_| Err(problem.clone().into()))
            }
        })
    }
}
