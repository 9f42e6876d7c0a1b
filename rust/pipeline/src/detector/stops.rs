//! The options of planned stops: `working_hours` and `pause_when`.

use std::sync::Arc;

use ettflow_values::{joined::Shape, time::Calendar};

use crate::{
    Error, Pass, Result,
    spec::{Json, Name, Setting},
    table::{Table, Texts},
};

/// What a field says when it is set, unless `is` tells.
const SET: [&str; 4] = ["true", "1", "on", "yes"];

options! {
    pub struct Hours {
        days: Vec<String> = "mon-sun",
        times: Vec<String> = "00:00-24:00",
        timezone: String,
        holidays: Vec<String> = [],
    }
}

impl Hours {
    pub(super) fn calendar(&self) -> Result<Arc<Calendar>> {
        let calendar = Calendar::new(&self.days, &self.times, &self.timezone, &self.holidays);
        calendar.map(Arc::new).map_err(|problem| Error::Option(format!("working_hours: {problem}")))
    }
}

options! {
    pub struct Flag {
        field: String,
        is: Vec<Name> = [],
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Pause {
    Symbol(Name),
    Field(Flag),
}

impl Setting for Pause {
    fn read(given: &Json, name: &str) -> Result<Self> {
        match given {
            Json::Object(_) => Flag::read(given, name).map(Self::Field).map_err(|error| error.within(name)),
            _ => Name::read(given, name).map(Self::Symbol),
        }
    }

    fn write(&self) -> Json {
        match self {
            Self::Symbol(symbol) => symbol.write(),
            Self::Field(flag) => flag.write(),
        }
    }
}

impl Pause {
    pub fn field(&self) -> Option<&String> {
        if let Self::Field(flag) = self { Some(&flag.field) } else { None }
    }
}

/// Tells the rows that pause their key.
pub struct Pauses {
    /// A field, or else the symbol, with the values that pause. With none, it is those that mean "set".
    tests: Vec<(Option<String>, Vec<String>)>,
}

impl Pauses {
    pub(super) fn new(pauses: &[Pause], symbols: &Shape) -> Result<Self> {
        let test = |pause: &Pause| match pause {
            Pause::Symbol(symbol) => Ok((None, vec![symbol.shaped(symbols, "pause_when")?])),
            Pause::Field(Flag { field, is }) => {
                let values = is.iter().map(|value| value.shaped(&Shape::Single, "pause_when"));
                Ok((Some(field.clone()), values.collect::<Result<_>>()?))
            }
        };
        Ok(Self { tests: pauses.iter().map(test).collect::<Result<_>>()? })
    }

    pub(super) fn of(&self, table: &Table, symbols: &Texts, pass: &mut Pass) -> Result<Option<Vec<bool>>> {
        let mut paused = None;
        for (field, values) in &self.tests {
            let column = field.as_ref().map(|field| table.column(field)?.names(pass)).transpose()?;
            let pauses = |cell: &str| match values.is_empty() {
                true => SET.iter().any(|word| cell.eq_ignore_ascii_case(word)),
                false => values.iter().any(|value| value == cell),
            };
            let rows = paused.get_or_insert_with(|| vec![false; table.len()]);
            for (row, cell) in rows.iter_mut().zip(column.as_ref().unwrap_or(symbols).iter()) {
                *row |= cell.is_some_and(pauses);
            }
        }
        Ok(paused)
    }
}
