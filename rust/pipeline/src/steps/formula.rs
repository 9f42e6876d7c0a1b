//! A condition or a number in the language of rules, over a table's columns and named parameters.

use ettflow_rules::{self as rules, Type, Value, signals};
use ettflow_values::number;
use indexmap::IndexMap;

use super::Need;
use crate::{
    Error, Pass, Result,
    spec::{Json, wrong},
    table::Table,
};

pub struct Formula(signals::Formula);

impl Formula {
    pub fn new(text: &str, parameters: &IndexMap<String, Json>, result: Type, option: &str) -> Result<Self> {
        let formula = signals::Formula::new(text, constants(parameters)?, result);
        formula.map(Self).map_err(|error| Error::from(error).within(option))
    }

    pub fn needs(&self) -> impl Iterator<Item = Need> {
        self.0.columns().map(|(name, ty)| Need { name: name.to_owned(), is_text: ty == Some(&Type::String) })
    }

    pub fn evaluate(&self, table: &Table, pass: &mut Pass) -> Result<rules::Column> {
        let read = |(name, ty): (&str, Option<&Type>)| {
            let column = table.column(name)?;
            match ty {
                Some(Type::Double) => column.floats(pass).map(rules::Column::Double),
                Some(ty) => column.typed(ty, pass),
                // It is only compared with another such, or tested for null, so any one type will do for all.
                None => {
                    let names = column.names(pass)?;
                    Ok(rules::Column::String(
                        names.iter().map(|name| name.and_then(number::reading)).collect(),
                    ))
                }
            }
        };
        let columns = self.0.columns().map(read).collect::<Result<Vec<_>>>()?;
        Ok(rules::Column::new(&self.0.evaluate(&columns, table.len())?)?)
    }
}

pub fn constants(parameters: &IndexMap<String, Json>) -> Result<Vec<signals::Parameter>> {
    let constant = |(name, value): (&String, &Json)| match (value, value.as_f64()) {
        (Json::Bool(flag), _) => Ok((name.clone(), Value::Bool(*flag), Type::Bool)),
        (Json::String(text), _) => Ok((name.clone(), Value::Text(text.into()), Type::String)),
        (_, Some(number)) => Ok((name.clone(), Value::real(number), Type::Double)),
        _ => Err(wrong(&format!("the parameter '{name}'"), "a finite number, a truth value or text", value)),
    };
    parameters.iter().map(constant).collect()
}
