//! Checks a whole app, and connects its streams, partitions and queries.

use std::cell::RefCell;

use hashbrown::{HashMap, HashSet};

use super::{
    Input, Keying, Plan, Query, Route, Select, Stage, Stream,
    names::Names,
    pattern, select, stages,
    typing::{Checker, Typed},
};
use crate::{
    error::{Checked, Span, suggest},
    expr::{Expr, Function},
    syntax::{self, Name},
    value::{Field, Type},
};

const MAX_QUERIES: usize = 1000;

#[derive(Default)]
struct Planner<'a> {
    text: &'a str,
    plan: Plan,
    /// By name. Inner streams are here only while their partition is being planned.
    streams: HashMap<String, usize>,
    /// For each stream, those that its readers insert into.
    feeds: HashMap<usize, Vec<usize>>,
    partition: Option<Partition>,
}

/// The partition being planned.
struct Partition {
    number: usize,
    /// The streams that have a route to it, and how each finds its key, for the identity of queries.
    routed: HashMap<usize, String>,
}

/// A checked query, before it is connected.
struct Body {
    sources: Vec<usize>,
    input: Input,
    select: Select,
    /// Of the rows that it makes.
    fields: Vec<Field>,
}

pub fn plan(app: &syntax::App, text: &str) -> Checked<Plan> {
    let mut planner = Planner { text, ..Planner::default() };
    for definition in &app.definitions {
        planner.define(definition)?;
    }
    for block in &app.blocks {
        planner.partition = if block.keys.is_empty() { None } else { Some(planner.partition(&block.keys)?) };
        let known_streams = planner.plan.streams.len();
        for query in &block.queries {
            planner.query(query)?;
        }
        for inner in planner.plan.streams[known_streams..].iter().filter(|stream| stream.is_inner) {
            planner.streams.remove(&inner.name);
        }
    }
    let mut plan = planner.plan;
    if plan.queries.is_empty() {
        let end = text.trim_end().len();
        return Err(Span { start: end, end }.mistake("expected a query, found the end of the text"));
    }
    if !plan.streams.iter().any(|stream| stream.is_output) {
        for stream in &mut plan.streams {
            stream.is_output =
                stream.is_reported() && stream.routes.iter().all(|route| route.queries.is_empty());
        }
    }
    Ok(plan)
}

impl Planner<'_> {
    fn define(&mut self, definition: &syntax::Definition) -> Checked<()> {
        let Name { text: name, span } = &definition.name;
        select::check_names(definition.fields.iter().map(|(name, _)| (name.text.as_str(), name.span)))?;
        let fields: Vec<Field> = definition
            .fields
            .iter()
            .map(|(name, ty)| Field { name: name.text.clone(), ty: ty.clone() })
            .collect();
        let id = self.streams.get(name).copied().unwrap_or_else(|| self.add_stream(name, fields.clone()));
        let stream = &mut self.plan.streams[id];
        if stream.fields != fields {
            return Err(span.mistake(format!("`{name}` is already defined, with other fields")));
        }
        stream.is_output |= definition.is_sink;
        stream.steps.extend(definition.steps.iter().map(|step| step.text.clone()));
        Ok(())
    }

    fn add_stream(&mut self, name: &str, fields: Vec<Field>) -> usize {
        let id = self.plan.streams.len();
        let is_inner = name.starts_with('#');
        self.plan.streams.push(Stream { name: name.to_owned(), fields, is_inner, ..Stream::default() });
        self.streams.insert(name.to_owned(), id);
        id
    }

    fn stream(&self, name: &Name) -> Checked<usize> {
        self.streams.get(&name.text).copied().ok_or_else(|| {
            let known = self.plan.streams.iter().map(|stream| stream.name.as_str());
            let hint = suggest(&name.text, known.filter(|known| self.streams.contains_key(*known)));
            name.span.mistake(format!("no definition or earlier query makes a stream `{}`{hint}", name.text))
        })
    }

    fn partition(&mut self, keys: &[syntax::PartitionKey]) -> Checked<Partition> {
        let mut typed: Vec<(usize, Typed)> = Vec::new();
        for key in keys {
            let id = self.stream(&key.stream)?;
            if typed.iter().any(|(listed, _)| *listed == id) {
                return Err(key.stream.span.mistake("a partition may list a stream only once"));
            }
            let names = Names::of_stream(&key.stream.text, &self.plan.streams[id].fields);
            typed.push((id, Checker::new(names).scalar(&key.value)?));
        }
        let class = |ty: &Type| ty.clone().max(Type::Long);
        let mixed = typed.iter().any(|(_, key)| class(&key.ty) != class(&typed[0].1.ty));
        let mut partition = Partition { number: self.plan.partitions.len(), routed: HashMap::new() };
        self.plan.partitions.push(Vec::new());
        for ((id, Typed { expr, .. }), written) in typed.into_iter().zip(keys) {
            let key = if mixed { Expr::Call(Function::KeyText, vec![expr]) } else { expr };
            let keying = Keying::Computed { partition: partition.number, key };
            self.plan.streams[id].routes.push(Route { keying, queries: Vec::new() });
            partition.routed.insert(id, format!("by {}as text: {mixed}", written.wording));
        }
        Ok(partition)
    }

    fn query(&mut self, query: &syntax::Query) -> Checked<()> {
        let number = self.plan.queries.len();
        if number == MAX_QUERIES {
            return Err(query.span.mistake(format!("an app may have at most {MAX_QUERIES} queries")));
        }
        let target_name = &query.target.text;
        if target_name.starts_with('#') && self.partition.is_none() {
            return Err(query.target.span.mistake("an inner stream can be used only inside a partition"));
        }
        let name = self.unique_name(query.name.clone().unwrap_or_else(|| format!("query {}", number + 1)));
        let description = format!("'{name}' (line {}, into {target_name})", query.span.line(self.text));

        let existing = self.streams.get(target_name).copied();
        if existing.is_some_and(|id| !self.plan.streams[id].steps.is_empty()) {
            let message = format!("`{target_name}` has a `@step`, so its events must all come from outside");
            return Err(query.target.span.mistake(message));
        }
        let Body { mut sources, input, select, fields } = self.body(query, existing)?;
        if let (syntax::Input::Pattern(written), Input::Pattern(planned)) = (&query.input, &input)
            && let Some(every) = pattern::unbounded_every(written, planned)
        {
            self.plan.warnings.push(format!(
                "line {}: the partial matches that this `every` of '{name}' begins have no time bound, \
                 so they can pile up; end the pattern with `within`",
                every.line(self.text)
            ));
        }
        if let Input::Stream(stages) = &input
            && stages.iter().any(Stage::passes_nothing)
        {
            let line = query.span.line(self.text);
            self.plan
                .warnings
                .push(format!("line {line}: the filter of '{name}' is false, so it gives no row"));
        }
        let target = existing.unwrap_or_else(|| self.add_stream(target_name, fields));
        self.plan.streams[target].is_inserted_into = true;

        let mut identity = query.wording.clone();
        let mut seen = HashSet::new();
        sources.retain(|source| seen.insert(*source));
        for source in sources {
            if self.leads_to(target, source) {
                let message = format!(
                    "this makes a loop: the query's rows would come back to it through `{target_name}`"
                );
                return Err(query.target.span.mistake(message));
            }
            self.feeds.entry(source).or_default().push(target);
            let keyed = self.subscribe(number, source);
            identity.extend(["\n", &keyed]);
            let fields = self.plan.streams[source].fields.iter();
            identity.extend(fields.map(|Field { name, ty }| format!(", {name} {ty}")));
        }
        let partition = self.partition.as_ref().map(|partition| partition.number);
        if let Some(partition) = partition {
            self.plan.partitions[partition].push(number);
        }
        self.plan.queries.push(Query { name, description, identity, partition, input, select, target });
        Ok(())
    }

    fn body(&self, query: &syntax::Query, target: Option<usize>) -> Checked<Body> {
        let streams = &self.plan.streams;
        let target = target.map(|id| &streams[id]);
        match &query.input {
            syntax::Input::Stream(source) => {
                let id = self.stream(&source.stream)?;
                let (stages, fields) = stages::plan(source, &streams[id].fields)?;
                let (select, fields) =
                    select::plan(query, Names::of_stream(&source.stream.text, &fields), target)?;
                Ok(Body { sources: vec![id], input: Input::Stream(stages), select, fields })
            }
            syntax::Input::Pattern(written) => {
                let ids = written.operands().map(|(_, operand)| self.stream(&operand.source.stream));
                let ids = ids.collect::<Checked<Vec<_>>>()?;
                let participants =
                    pattern::participants(written, &ids.iter().map(|&id| &streams[id]).collect::<Vec<_>>())?;
                let captures = RefCell::default();
                let names =
                    Names { participants: &participants, captures: Some(&captures), ..Names::default() };
                let select = select::plan(query, names, target);
                // A mistake in the pattern is reported first: it is often the cause of one in the select.
                let planned = pattern::plan(written, names, &ids)?;
                let (select, fields) = select?;
                Ok(Body { sources: ids, input: Input::Pattern(planned), select, fields })
            }
        }
    }

    /// Routes a stream to a query, and says how its events find their keys.
    fn subscribe(&mut self, query: usize, source: usize) -> String {
        let stream = &mut self.plan.streams[source];
        let Some(Partition { number, routed }) = &mut self.partition else {
            stream.routes.push(Route { keying: Keying::Single, queries: vec![query] });
            return "no key".to_owned();
        };
        let keyed = routed.entry(source).or_insert_with(|| {
            let keying = if stream.is_inner { Keying::Inherited } else { Keying::All { partition: *number } };
            stream.routes.push(Route { keying, queries: Vec::new() });
            "not listed".to_owned()
        });
        if let Some(route) = stream.routes.last_mut() {
            route.queries.push(query);
        }
        keyed.clone()
    }

    /// Whether a row inserted into `from` can cause one in `to`, or is one.
    fn leads_to(&self, from: usize, to: usize) -> bool {
        let mut seen: HashSet<usize> = HashSet::from([from]);
        let mut unvisited = vec![from];
        while let Some(stream) = unvisited.pop() {
            unvisited
                .extend(self.feeds.get(&stream).into_iter().flatten().filter(|next| seen.insert(**next)));
        }
        seen.contains(&to)
    }

    fn unique_name(&self, mut name: String) -> String {
        while self.plan.queries.iter().any(|query| query.name == name) {
            name = format!("{name} ({})", self.plan.queries.len() + 1);
        }
        name
    }
}
