//! A regression over the rows of a table.

use arrow_array::builder::BooleanBuilder;
use ettflow_store::latest::rules as stored;
use ettflow_values::interrupt;

use super::{
    Results,
    keyed::{Signal, Slots},
};
use crate::{
    columns::{Builder, Column},
    error::Error,
    stats::{Model, Regression},
    value::Type,
};

/// Takes a column of doubles for each of the task's arguments. Gives the stderr, the betas and the answer.
impl Signal for Regression {
    type State = Model;
    type Stored = stored::Model;

    fn store(model: &Model) -> stored::Model {
        model.into()
    }

    fn restore(model: stored::Model) -> Model {
        model.into()
    }

    fn inputs(&self) -> Vec<Type> {
        vec![Type::Double; self.arguments()]
    }

    fn empty(&self) -> Model {
        Model::default()
    }

    fn fits(&self, model: &Model) -> bool {
        self.owns(model)
    }

    fn size(model: &Model) -> usize {
        model.size()
    }

    fn run(&self, models: &mut [Model], slots: &Slots, columns: &[Column]) -> Result<Results, Error> {
        let mut builders: Vec<Builder> = self.results().iter().map(|field| Builder::new(&field.ty)).collect();
        let mut kept = BooleanBuilder::with_capacity(slots.rows);
        let (mut arguments, mut results) = (Vec::new(), Vec::new());
        for row in 0..slots.rows {
            interrupt::check_at(row)?;
            arguments.clear();
            arguments.extend(columns.iter().map(|column| column.value(row).number().unwrap_or(f64::NAN)));
            match slots.state(models, row) {
                Some(model) => kept.append_value(self.observe(model, &arguments, &mut results)),
                None => {
                    kept.append_value(true);
                    results.resize_with(builders.len(), Default::default);
                }
            }
            builders
                .iter_mut()
                .zip(results.drain(..))
                .try_for_each(|(builder, value)| builder.push(&value))?;
        }
        Ok(Results { kept: kept.finish(), columns: builders.into_iter().map(Builder::finish).collect() })
    }
}
