//! The bin that a number falls in. A bin includes its lower edge, and the end bins take all beyond them.

use ettflow_values::wording::grouped;
use rust_decimal::Decimal;

use super::Classifier;
use crate::{
    Error, Pass, Result,
    hook::Hooks,
    spec::{Builds, Name, Setting, Whole, wrong},
    steps::Need,
    table::{Table, Texts},
};

const MAX_BINS: u64 = 100_000;

options! {
    pub struct Options {
        column: String,
        count: Option<Whole<1, MAX_BINS>>,
        min: Option<f64>,
        max: Option<f64>,
        edges: Option<Vec<f64>>,
        names: Option<Vec<Name>>,
    }
}

struct Bins {
    column: String,
    /// Those between the bins, rising.
    edges: Vec<f64>,
    names: Texts,
}

impl Builds<Box<dyn Classifier>> for Options {
    fn settled(mut self) -> Result<Self> {
        if let Some(names) = self.names.as_ref().filter(|_| self.edges.is_none()) {
            self.count.get_or_insert(Whole(names.len() as u64));
        }
        Ok(self)
    }

    fn build(self, _: &dyn Hooks) -> Result<Box<dyn Classifier>> {
        let named = self.names.as_ref().map(Vec::len);
        let edges = match (self.edges, self.min.zip(self.max), self.count.map(Whole::size).or(named)) {
            (None, Some((min, max)), Some(count)) => equal_edges(count, min, max)?,
            (Some(edges), ..) if self.count.is_none() && self.min.or(self.max).is_none() => {
                between(edges, named)?
            }
            _ => return Err(Error::Option("Bins needs either count, min and max, or edges".into())),
        };
        let bins = edges.len() + 1;
        let names = match self.names {
            None => (1..=bins).map(|bin| Some(bin.to_string())).collect(),
            Some(names) if names.len() == bins => names.iter().map(Name::plain).collect(),
            Some(names) => {
                return Err(Error::Option(format!(
                    "there are {bins} bins, so names must hold {bins} names, not {}",
                    names.len()
                )));
            }
        };
        Ok(Box::new(Bins { column: self.column, edges, names }))
    }
}

fn equal_edges(count: usize, min: f64, max: f64) -> Result<Vec<f64>> {
    if min >= max {
        return Err(Error::Option(format!("min must be below max, but they are {min} and {max}")));
    }
    // In decimal arithmetic, so that a reading of 0.3 is on the edge 0.3 and not just below it.
    let decimal = |float: f64| Decimal::from_str_exact(&float.to_string()).ok();
    let exact = |index: usize| {
        let (min, max) = (decimal(min)?, decimal(max)?);
        let span = max.checked_sub(min)?.checked_mul(index.into())?;
        min.checked_add(span.checked_div(count.into())?)?.to_string().parse().ok()
    };
    let rough = |share: f64| min * (1.0 - share) + max * share;
    Ok((1..count).map(|index| exact(index).unwrap_or_else(|| rough(index as f64 / count as f64))).collect())
}

/// With a name fewer than there are edges, the outer ones are given too, as to `pandas.cut`.
fn between(edges: Vec<f64>, names: Option<usize>) -> Result<Vec<f64>> {
    if !(1..MAX_BINS as usize).contains(&edges.len()) || !edges.is_sorted_by(|a, b| a < b) {
        return Err(wrong("edges", format!("1 to {} rising numbers", grouped(MAX_BINS - 1)), &edges.write()));
    }
    Ok(match &edges[..] {
        [_, inner @ .., _] if names == Some(edges.len() - 1) => inner.to_vec(),
        _ => edges,
    })
}

impl Classifier for Bins {
    fn classify(&self, table: &Table, pass: &mut Pass) -> Result<Texts> {
        let bin =
            |value: f64| (!value.is_nan()).then(|| self.edges.partition_point(|&edge| edge <= value) as i32);
        let bins = table.column(&self.column)?.floats(pass)?.unary_opt(bin);
        Ok(Texts::coded(bins, self.names.clone()))
    }

    fn needs(&self) -> Vec<Need> {
        vec![Need::any(&self.column)]
    }
}
