//! The top level of an app: annotations, definitions and partitions.

use super::{App, Block, Definition, Name, PartitionKey, cursor::Cursor, lexer::Kind};
use crate::{
    error::{Checked, Mistake, Span},
    value::Type,
};

const OTHER_DEFINITIONS: [(&str, &str); 7] = [
    ("table", "tables"),
    ("store", "tables (stores)"),
    ("index", "tables, and their indexes,"),
    ("window", "named windows"),
    ("trigger", "triggers"),
    ("function", "script functions"),
    ("aggregation", "named aggregations"),
];

/// `name = 'value'`, a lone value, or an annotation inside another.
#[derive(Default)]
struct Property {
    name: String,
    value: String,
}

/// What the annotations before a statement say.
#[derive(Default)]
struct Marks {
    name: Option<String>,
    sink: Option<Span>,
    /// The JSON of each `@step`, with the annotation's place.
    steps: Vec<Name>,
}

impl Cursor<'_> {
    pub fn app(&mut self) -> Checked<App> {
        let mut app = App::default();
        loop {
            while self.eat(";") {}
            let marks = self.marks()?;
            if self.sees("define") || self.sees("create") {
                app.definitions.push(self.definition(marks)?);
            } else {
                let name = marks.query_name()?;
                if self.at_end() {
                    return Ok(app);
                } else if self.eat("partition") {
                    app.blocks.push(self.partition()?);
                } else if ["from", "insert", "update", "delete"].iter().any(|keyword| self.sees(keyword)) {
                    app.blocks.push(Block { keys: Vec::new(), queries: vec![self.query(name)?] });
                } else if !self.sees(";") {
                    return Err(self.expected("`define`, `create`, `from`, `insert` or `partition`"));
                }
            }
            if !self.at_end() {
                self.expect(";")?;
            }
        }
    }

    fn marks(&mut self) -> Checked<Marks> {
        let mut marks = Marks::default();
        let mut unknown = None;
        while self.sees("@") {
            let (name, properties) = self.annotation()?;
            match name.text.to_lowercase().as_str() {
                "info" | "name" => marks.name = value_of("name", &properties).map(str::to_owned),
                "sink" => {
                    check_sink(name.span, &properties)?;
                    marks.sink = Some(name.span);
                }
                "step" => match &properties[..] {
                    [only] => marks.steps.push(Name { text: only.value.clone(), span: name.span }),
                    _ => return Err(name.span.mistake("expected one step, as JSON in quotes")),
                },
                "source" => return Err(source_refused(name.span)),
                other if other.starts_with("app:") => {}
                _ => unknown = unknown.or(Some(name)),
            }
        }
        match unknown {
            Some(name) => Err(name.span.mistake(format!(
                "the annotation `@{}` is not supported; expected @App:..., @info, @sink or @step",
                name.text
            ))),
            None => Ok(marks),
        }
    }

    fn annotation(&mut self) -> Checked<(Name, Vec<Property>)> {
        self.expect("@")?;
        let name = self.path("an annotation's name", &[":", "."])?;
        Ok((name, if self.sees("(") { self.bracketed(Self::property)? } else { Vec::new() }))
    }

    fn property(&mut self) -> Checked<Property> {
        if self.sees("@") {
            return self.nested(Self::annotation).map(|_| Property::default());
        }
        let mut name = String::new();
        if self.peek().kind == Kind::Word {
            name = self.path("a property's name", &[".", "-", ":"])?.text;
            self.expect("=")?;
        }
        if !matches!(self.peek().kind, Kind::String | Kind::Number | Kind::Word) {
            return Err(self.expected("a value in quotes"));
        }
        Ok(Property { name, value: self.take().value() })
    }

    fn definition(&mut self, marks: Marks) -> Checked<Definition> {
        self.take();
        self.refuse(&OTHER_DEFINITIONS)?;
        if self.sees("source") {
            return Err(source_refused(self.peek().span));
        }
        let created_sink = self.eat("sink");
        if !self.eat("stream") && !created_sink {
            return Err(self.expected("`stream`"));
        }
        let name = self.name("a stream's name")?;
        if created_sink && self.eat("with") {
            check_sink(name.span, &self.bracketed(Self::property)?)?;
        }
        let fields = self.bracketed(|cursor| Ok((cursor.word("a field's name")?, cursor.field_type()?)))?;
        Ok(Definition { name, fields, is_sink: marks.sink.is_some() || created_sink, steps: marks.steps })
    }

    fn field_type(&mut self) -> Checked<Type> {
        self.refuse(&[("object", "fields of type object")])?;
        let found = Type::NAMES.into_iter().find(|(name, _)| self.eat(name));
        found
            .map(|(_, ty)| ty)
            .ok_or_else(|| self.expected("a type: int, long, float, double, string or bool"))
    }

    fn partition(&mut self) -> Checked<Block> {
        self.expect("with")?;
        self.expect("(")?;
        let keys = self.list(|cursor| {
            let (value, wording) = cursor.worded(Self::expression)?;
            cursor.refuse(&[("as", "partitions by range")])?;
            cursor.expect("of")?;
            Ok(PartitionKey { value, stream: cursor.stream_name()?, wording })
        })?;
        self.expect(")")?;
        self.expect("begin")?;
        let mut queries = Vec::new();
        loop {
            let name = self.marks()?.query_name()?;
            queries.push(self.query(name)?);
            if !self.sees("end") {
                self.expect(";")?;
            }
            if self.eat("end") {
                return Ok(Block { keys, queries });
            }
            if self.at_end() {
                return Err(self.expected("`end`"));
            }
        }
    }
}

impl Marks {
    fn query_name(self) -> Checked<Option<String>> {
        match (self.sink, self.steps.first()) {
            (Some(span), _) => Err(span.mistake("`@sink` belongs before a stream's definition")),
            (_, Some(step)) => Err(step.span.mistake("`@step` belongs before a stream's definition")),
            _ => Ok(self.name),
        }
    }
}

fn value_of<'a>(name: &str, properties: &'a [Property]) -> Option<&'a str> {
    let named = properties.iter().find(|property| property.name.eq_ignore_ascii_case(name));
    named.or(properties.first().filter(|first| first.name.is_empty())).map(|property| property.value.as_str())
}

fn check_sink(span: Span, properties: &[Property]) -> Checked<()> {
    match value_of("type", properties).or(value_of("sink.type", properties)) {
        Some(kind) if ["log", "logger", "stream"].iter().any(|known| known.eq_ignore_ascii_case(kind)) => {
            Ok(())
        }
        Some(kind) => Err(span.mistake(format!(
            "a sink of type {kind:?} is not supported: mark the stream with type='log', \
             and say where its rows go under [sinks] in the daemon's configuration"
        ))),
        None => Err(span.mistake("expected the sink to have type='log' or type='stream'")),
    }
}

fn source_refused(span: Span) -> Mistake {
    span.mistake(
        "a source is not supported: define a plain stream, \
         and say where its events come from under [streams] in the daemon's configuration",
    )
}
