//! The filters, window and functions that follow a single stream.

use super::{
    Stage,
    functions::check_arity,
    names::Names,
    typing::{Checker, Typed},
};
use crate::{
    error::{Checked, suggest},
    expr::Expr,
    stats::{Extent, Regression, RegressionOptions, Task},
    syntax::{self, Handler, Name, Source},
    value::{Field, NANOS_PER_MILLI, Type, Value},
};

#[derive(Clone, Copy)]
enum Callee {
    Time,
    Predicate,
    Length,
    Regression(Task),
}

const FUNCTIONS: [(&str, Callee); 6] = [
    ("window.time", Callee::Time),
    ("window.length", Callee::Length),
    ("window.predicate", Callee::Predicate),
    ("timeseries:regress", Callee::Regression(Task::Regress)),
    ("timeseries:forecast", Callee::Regression(Task::Forecast)),
    ("timeseries:outlier", Callee::Regression(Task::Outlier)),
];

/// The stages, and the fields of the row that comes out of them.
pub fn plan(source: &Source, fields: &[Field]) -> Checked<(Vec<Stage>, Vec<Field>)> {
    const MAX_STAGES: usize = 64;
    if source.handlers.len() > MAX_STAGES {
        return Err(source
            .stream
            .span
            .mistake(format!("at most {MAX_STAGES} filters and functions may follow")));
    }
    let mut fields = fields.to_vec();
    let mut stages = Vec::new();
    for handler in &source.handlers {
        let mut checker = Checker::new(Names::of_stream(&source.stream.text, &fields));
        let stage = match handler {
            Handler::Filter(condition) => Stage::Filter(checker.condition(condition)?),
            Handler::Function(name, arguments) => {
                let stage = function(&mut checker, name, arguments)?;
                if stage.extent().is_some() && stages.iter().any(|stage: &Stage| stage.extent().is_some()) {
                    return Err(name.span.mistake("a stream may have only one window"));
                }
                stage
            }
        };
        if let Stage::Regression(regression, _) = &stage {
            fields.extend(regression.results());
        }
        stages.push(stage);
    }
    Ok((stages, fields))
}

impl Stage {
    pub fn passes_nothing(&self) -> bool {
        matches!(self, Self::Filter(Expr::Constant(Value::Bool(false))))
    }

    pub fn extent(&self) -> Option<Extent> {
        if let Stage::Window(extent, _) = self { Some(*extent) } else { None }
    }
}

fn function(checker: &mut Checker, name: &Name, arguments: &[syntax::Expr]) -> Checked<Stage> {
    let plain = name.text.to_lowercase();
    let plain = plain.strip_prefix("transform.").unwrap_or(&plain);
    let Some(&(_, callee)) = FUNCTIONS.iter().find(|(known, _)| *known == plain) else {
        let hint = suggest(plain, FUNCTIONS.map(|(known, _)| known));
        return Err(name.span.mistake(format!("`#{}` is not supported{hint}", name.text)));
    };
    let always = Expr::Constant(Value::Bool(true));
    let duration = |checker: &mut Checker| {
        let millis = positive(checker, &arguments[0], "the window's duration")?;
        Ok(Extent::Time((millis as i64).saturating_mul(NANOS_PER_MILLI)))
    };
    Ok(match callee {
        Callee::Time => {
            check_arity(name, &(1..=1), arguments.len())?;
            Stage::Window(duration(checker)?, always)
        }
        Callee::Predicate => {
            check_arity(name, &(2..=2), arguments.len())?;
            Stage::Window(duration(checker)?, checker.condition(&arguments[1])?)
        }
        Callee::Length => {
            check_arity(name, &(1..=1), arguments.len())?;
            Stage::Window(Extent::Length(positive(checker, &arguments[0], "the window's length")?), always)
        }
        Callee::Regression(task) => regression(checker, task, name, arguments)?,
    })
}

fn regression(checker: &mut Checker, task: Task, name: &Name, arguments: &[syntax::Expr]) -> Checked<Stage> {
    let (leading, shape) = match task {
        Task::Regress => (0, "y, x1, ..."),
        Task::Forecast => (1, "nextX, y, x"),
        Task::Outlier => (1, "range, y, x1, ..."),
    };
    let mut operands =
        arguments.iter().map(|argument| checker.number(argument)).collect::<Checked<Vec<_>>>()?;
    // `range` is usually a constant too, so look where y would be without the options.
    let has_options = matches!(operands.get(leading), Some(Typed { expr: Expr::Constant(_), .. }));
    let first = if has_options { 3 } else { 0 };
    let regressors = operands.len().saturating_sub(first + leading + 1);
    if regressors == 0 || task == Task::Forecast && regressors > 1 {
        let message = format!("`{}` takes ({shape}), or (interval, window, confidence, {shape})", name.text);
        return Err(name.span.mistake(message));
    }
    let mut options = RegressionOptions::default();
    if has_options {
        options.interval = positive(checker, &arguments[0], "the calculation interval")?;
        options.window = positive(checker, &arguments[1], "the window")?;
        let confidence = if let Expr::Constant(value) = &operands[2].expr { value.number() } else { None };
        options.confidence =
            confidence.ok_or_else(|| arguments[2].span.mistake("expected a constant confidence"))?;
    }
    if task == Task::Outlier
        && let Expr::Constant(range) = &operands[first].expr
        && range.number().is_none_or(|range| range < 0.0)
    {
        return Err(arguments[first].span.mistake("the range must be 0 or more"));
    }
    let regression = Regression::new(task, regressors, options).map_err(|error| name.span.mistake(error))?;
    Ok(Stage::Regression(Box::new(regression), operands.drain(first..).map(|operand| operand.expr).collect()))
}

fn positive(checker: &mut Checker, argument: &syntax::Expr, what: &str) -> Checked<u64> {
    match checker.check(argument)? {
        Typed { expr: Expr::Constant(Value::Integer(number @ 1..)), ty: Type::Int | Type::Long } => {
            Ok(number as u64)
        }
        _ => Err(argument.span.mistake(format!("{what} must be a constant whole number above 0"))),
    }
}
