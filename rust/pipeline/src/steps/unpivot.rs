//! From a column for each series to a row for each value.

use arrow_array::Int32Array;
use ettflow_values::field;

use super::{Need, STREAM_COLUMN, Step, Uses};
use crate::{
    Error, Pass, Result,
    decode::VALUE,
    hook::Hooks,
    spec::{Builds, Names},
    table::{Column, Table, Texts},
};

options! {
    pub struct Options {
        column: Names = [],
        keep: Names = [],
        name: String = "name",
        value: String = VALUE,
    }
}

struct Unpivot {
    options: Options,
    /// The columns that are read after it, which are no series.
    later: Vec<String>,
}

impl Builds<Box<dyn Step>> for Options {
    fn build(self, _: &dyn Hooks) -> Result<Box<dyn Step>> {
        if self.name == self.value {
            return Err(Error::Option("name and value must be two columns".into()));
        }
        Ok(Box::new(Unpivot { options: self, later: Vec::new() }))
    }
}

impl Unpivot {
    fn series(&self, table: &Table, pass: &Pass) -> Result<Vec<Column>> {
        let Options { column, keep, name, value } = &self.options;
        if !column.is_empty() {
            return column.iter().map(|name| table.column(name)).collect();
        }
        let later = self.later.iter().filter(|later| ![name, value].contains(later));
        let kept =
            keep.iter().chain(later).chain(pass.time_column()).map(String::as_str).chain([STREAM_COLUMN]);
        // A name such as Date+Time is made of other columns.
        let kept = kept.flat_map(|name| name.split('+').chain([name]));
        let kept: Vec<_> = kept.flat_map(|name| field::find(name, table.names())).collect();
        let others = table.columns.iter().enumerate().filter(|(at, _)| !kept.contains(at));
        let mut series: Vec<_> = others.map(|(_, column)| column.clone()).collect();
        // A stream's columns are in the order that earlier messages gave them.
        if !pass.is_strict() {
            series.sort_by(|a, b| a.name.cmp(&b.name));
        }
        Ok(series)
    }
}

impl Step for Unpivot {
    fn apply(&mut self, table: Table, pass: &mut Pass) -> Result<Table> {
        let (mut table, (series, cells)) = pass.sift(table, |table, pass| {
            let series = self.series(table, pass)?;
            // As text, since the series need not be of one type.
            let cells = series.iter().map(|column| column.tidied(pass)).collect::<Result<Vec<_>>>()?;
            Ok((series, cells))
        })?;
        let (mut rows, mut places, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for row in 0..table.len() {
            for (place, value) in
                cells.iter().enumerate().filter_map(|(place, cells)| Some((place, cells.get(row)?)))
            {
                rows.push(row as u32);
                places.push(place as i32);
                values.push(Some(value));
            }
        }
        series.iter().for_each(|column| _ = table.remove(&column.name));
        let mut table = table.take(rows)?;
        let names =
            Texts::coded(Int32Array::from(places), series.iter().map(|column| Some(&*column.name)).collect());
        table.put(Column::new(&*self.options.name, names.plain()?));
        table.put(Column::new(&*self.options.value, values.into_iter().collect::<Texts>().plain()?));
        Ok(table)
    }

    fn uses(&self) -> Uses {
        let Options { column, keep, name, value } = &self.options;
        Uses {
            reads: column.iter().chain(keep.iter()).map(|name| Need::any(name)).collect(),
            makes: vec![name.clone(), value.clone()],
            reads_all: column.is_empty(),
            ..Uses::default()
        }
    }

    fn precedes(&mut self, later: &[Need]) {
        self.later = later.iter().map(|need| need.name.clone()).collect();
    }
}
