//! Finds the one type that fits a whole column of a file's text.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int64Array, NullArray};
use ettflow_values::{
    notation::Notation,
    number::{self, reading},
    text,
};

use super::{Column, Texts};
use crate::{Error, Pass, Result};

const POINT: Notation = Notation::Decimal('.');
const COMMA: Notation = Notation::Decimal(',');

/// [`Self::survey`] every piece of the column, and then [`Self::convert`] each.
pub struct Inference {
    /// Those that fit all so far. With none, the column is text.
    notations: Vec<Notation>,
    /// Whether a number must be written as its name is, so that `1.10` and `12E3` keep a column as text.
    keeps_names: bool,
    has_text: bool,
    has_readings: bool,
    has_commas: bool,
    /// Words keep a column as text, and whatever needs its numbers judges them.
    has_words: bool,
}

impl Inference {
    pub fn new(decimal: Option<char>, keeps_names: bool) -> Self {
        let is_open =
            |notation: &Notation| !matches!((notation, decimal), (Notation::Decimal(a), Some(b)) if *a != b);
        let notations = Notation::ALL.into_iter().filter(is_open).collect();
        Self {
            notations,
            keeps_names,
            has_text: false,
            has_readings: false,
            has_commas: false,
            has_words: false,
        }
    }

    pub fn survey(&mut self, piece: &Column) -> Result<()> {
        for cell in piece.written(&mut Pass::plain())?.iter().flatten() {
            self.has_text = true;
            let Some(cell) = reading(cell) else { continue };
            self.has_readings = true;
            if (number::is_word(cell) || cell.starts_with('#') && number::is_status(cell))
                && !self.notations.iter().any(|notation| notation.fits(cell))
            {
                self.has_words = true;
                continue;
            }
            self.has_commas |= cell.contains(',');
            // An integer fits the decimals too.
            if self.notations.first() == Some(&Notation::Integer) && Notation::Integer.fits(cell) {
                self.notations.pop_if(|last| *last == Notation::Flag);
            } else {
                self.notations.retain(|notation| notation.fits(cell));
            }
            if self.keeps_names && cell.parse::<f64>().is_ok() && text::of_digits(cell) != text::name(cell) {
                self.notations.clear();
            }
            if self.notations.is_empty() {
                break;
            }
        }
        Ok(())
    }

    /// Settles `1.234` and `1,234` by the decimal mark that the file's other columns show.
    pub fn agree(columns: &mut [&mut Self], is_point_usual: bool) {
        let shows = |mark| columns.iter().any(|column| column.notations == [mark]);
        let shown = match (shows(POINT), shows(COMMA)) {
            (true, false) => Some(POINT),
            (false, true) => Some(COMMA),
            _ => None,
        };
        for column in columns.iter_mut().filter(|column| column.notations == [POINT, COMMA]) {
            if let Some(mark) = shown.or((is_point_usual && !column.has_commas).then_some(POINT)) {
                column.notations = vec![mark];
            }
        }
    }

    /// A column whose decimal mark is still open stays text, unless it `is_needed`.
    pub fn convert(&self, piece: &Column, is_needed: bool) -> Result<ArrayRef> {
        let cells = piece.written(&mut Pass::plain())?;
        Ok(match self.notations[..] {
            _ if !self.has_text => Arc::new(NullArray::new(piece.len())),
            _ if !self.has_readings => piece.values.clone(),
            [COMMA] if self.has_words && (is_needed || self.keeps_names) => {
                let pointed = |cell: &str| {
                    COMMA.float(cell).and_then(text::of_float).unwrap_or_else(|| cell.to_owned())
                };
                cells.iter().map(|cell| cell.map(pointed)).collect::<Texts>().plain()?
            }
            _ if self.has_words => piece.values.clone(),
            [] => piece.values.clone(),
            [POINT, COMMA] if !is_needed => piece.values.clone(),
            [Notation::Integer, ..] => {
                Arc::new(cells.iter().map(|cell| number::integer(cell?).ok()?).collect::<Int64Array>())
            }
            [Notation::Flag] => {
                Arc::new(cells.iter().map(|cell| number::flag(cell?).ok()?).collect::<BooleanArray>())
            }
            [notation, ref rivals @ ..] => {
                let is_unclear = |cell: Option<&str>| {
                    !rivals.is_empty() && cell.is_some_and(|cell| cell.contains(['.', ',']))
                };
                if let Some(row) = cells.iter().position(is_unclear) {
                    let problem = "may have a decimal mark or a thousands separator: give the mark as decimal (--decimal)";
                    return Err(Error::Cell(piece.bad_cell(row, problem.into())));
                }
                Arc::new(cells.iter().map(|cell| notation.float(cell?)).collect::<Float64Array>())
            }
        })
    }
}
