//! Text to syntax tree, for Siddhi's spelling and Macrometa's.

mod cursor;
mod expression;
mod lexer;
mod pattern;
mod query;
pub mod quoting;
mod statement;

use crate::{
    error::{Checked, Span},
    expr::{Arithmetic, Comparison},
    value::{Type, Value},
};
use cursor::Cursor;

pub const MAX_TEXT_BYTES: usize = 1 << 20;
/// Bounds the recursion of the parser, the type checker and the evaluator.
pub const MAX_NESTING: usize = 64;
pub const MAX_NAME_BYTES: usize = 256;
pub const MAX_FIELDS: usize = 1024;

pub fn parse_app(text: &str) -> Checked<App> {
    Cursor::new(text)?.app()
}

pub fn parse_expression(text: &str) -> Checked<Expr> {
    let mut cursor = Cursor::new(text)?;
    let expression = cursor.expression()?;
    if cursor.at_end() { Ok(expression) } else { Err(cursor.expected("an operator, or the end")) }
}

#[derive(Debug, Clone)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

#[derive(Debug, Default)]
pub struct App {
    pub definitions: Vec<Definition>,
    pub blocks: Vec<Block>,
}

#[derive(Debug)]
pub struct Definition {
    pub name: Name,
    pub fields: Vec<(Name, Type)>,
    pub is_sink: bool,
    /// The JSON of each `@step`.
    pub steps: Vec<Name>,
}

/// A partition or, with no keys, a query outside any.
#[derive(Debug)]
pub struct Block {
    pub keys: Vec<PartitionKey>,
    pub queries: Vec<Query>,
}

#[derive(Debug)]
pub struct PartitionKey {
    pub value: Expr,
    pub stream: Name,
    /// As in [`Query::wording`].
    pub wording: String,
}

#[derive(Debug)]
pub struct Query {
    pub name: Option<String>,
    pub span: Span,
    /// The text without its layout, comments, annotations and the case of its keywords.
    pub wording: String,
    pub input: Input,
    pub select: Select,
    /// An inner stream's name keeps its `#`.
    pub target: Name,
}

#[derive(Debug, Default)]
pub struct Select {
    /// Empty for `*`.
    pub columns: Vec<(Expr, Option<Name>)>,
    pub group_by: Vec<Expr>,
    pub having: Option<Expr>,
    /// The nanoseconds of `output first every`.
    pub hold_off: Option<i64>,
}

#[derive(Debug)]
pub enum Input {
    Stream(Source),
    Pattern(Pattern),
}

#[derive(Debug)]
pub struct Source {
    pub stream: Name,
    pub handlers: Vec<Handler>,
}

#[derive(Debug)]
pub enum Handler {
    Filter(Expr),
    Function(Name, Vec<Expr>),
}

#[derive(Debug, Default)]
pub struct Pattern {
    pub steps: Vec<WrittenStep>,
    /// Inner ones come before those that contain them.
    pub repeats: Vec<Repeat>,
    /// Unknown while there is only one step.
    pub is_sequence: Option<bool>,
    pub within: Option<i64>,
}

/// An `every`, and the steps that it covers.
#[derive(Debug)]
pub struct Repeat {
    pub first: usize,
    pub last: usize,
    pub span: Span,
}

#[derive(Debug)]
pub struct WrittenStep {
    pub operands: Vec<Operand>,
    /// The operands are joined by `or`.
    pub any: bool,
}

#[derive(Debug)]
pub struct Operand {
    pub name: Option<Name>,
    pub source: Source,
    pub role: Role,
    pub span: Span,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    One,
    Count {
        min: u64,
        max: u64,
    },
    /// `not`, for so many nanoseconds or with no `for`.
    Absent(Option<i64>),
}

#[derive(Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
    depth: usize,
}

#[derive(Debug)]
pub enum ExprKind {
    Literal(Value, Type),
    /// `x`, `e.x`, `e[0].x` or `e[0]`.
    Reference {
        head: Name,
        index: Option<Index>,
        field: Option<Name>,
    },
    Call(Name, Vec<Expr>),
    Negate(Box<Expr>),
    Not(Box<Expr>),
    IsNull(Box<Expr>),
    Arithmetic(Arithmetic, Box<[Expr; 2]>),
    Compare(Comparison, Box<[Expr; 2]>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
}

impl ExprKind {
    pub fn children(&self) -> &[Expr] {
        match self {
            Self::Literal(..) | Self::Reference { .. } => &[],
            Self::Negate(one) | Self::Not(one) | Self::IsNull(one) => std::slice::from_ref(one),
            Self::Arithmetic(_, two) | Self::Compare(_, two) => &two[..],
            Self::Call(_, many) | Self::And(many) | Self::Or(many) => many,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Index {
    FromFirst(u32),
    FromLast(u8),
}

impl Pattern {
    /// In order, each with the number of its step.
    pub fn operands(&self) -> impl Iterator<Item = (usize, &Operand)> {
        self.steps
            .iter()
            .enumerate()
            .flat_map(|(at, step)| step.operands.iter().map(move |operand| (at, operand)))
    }
}
