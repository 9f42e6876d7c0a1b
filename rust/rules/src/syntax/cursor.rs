//! A position among the tokens, and the small moves that every part of the grammar makes.

use super::{
    MAX_FIELDS, MAX_NESTING, Name,
    lexer::{self, Kind, Token},
};
use crate::error::{Checked, Mistake, Span};

/// Words that can be names only in backticks. Other keywords are known by their place.
pub const RESERVED: [&str; 10] =
    ["and", "as", "every", "from", "having", "insert", "not", "or", "select", "within"];

pub struct Cursor<'a> {
    tokens: Vec<Token<'a>>,
    next: usize,
    nesting: usize,
    /// The tokens taken so far, each in one standard spelling.
    wording: String,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Checked<Self> {
        Ok(Self { tokens: lexer::tokens(text)?, next: 0, nesting: 0, wording: String::new() })
    }

    pub fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    pub fn ahead(&self, distance: usize) -> Token<'a> {
        self.tokens[(self.next + distance).min(self.tokens.len() - 1)]
    }

    pub fn at_end(&self) -> bool {
        self.peek().kind == Kind::End
    }

    /// From `start` to the last token taken.
    pub fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.next.saturating_sub(1)].span)
    }

    pub fn take(&mut self) -> Token<'a> {
        let token = self.peek();
        match token.kind {
            Kind::String | Kind::QuotedName => self.take_as(&format!("{:?}{:?}", token.kind, token.value())),
            _ => self.take_as(token.text),
        }
        token
    }

    fn take_as(&mut self, spelling: &str) {
        self.wording.extend([spelling, " "]);
        self.next = (self.next + 1).min(self.tokens.len() - 1);
    }

    /// Whether a symbol, or a keyword in any case, lies so far ahead.
    pub fn sees_at(&self, distance: usize, text: &str) -> bool {
        let token = self.ahead(distance);
        matches!(token.kind, Kind::Word | Kind::Symbol) && token.text.eq_ignore_ascii_case(text)
    }

    pub fn sees(&self, text: &str) -> bool {
        self.sees_at(0, text)
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.sees(text);
        if found {
            self.take_as(text);
        }
        found
    }

    pub fn expect(&mut self, text: &str) -> Checked<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn expected(&self, what: &str) -> Mistake {
        let token = self.peek();
        let found = match token.kind {
            Kind::End => "the end of the text".to_owned(),
            Kind::String => "a string".to_owned(),
            _ => format!("`{}`", token.text),
        };
        token.span.mistake(format!("expected {what}, found {found}"))
    }

    /// Fails if the next token is one of the keywords, each given with the feature that it begins.
    pub fn refuse(&self, features: &[(&str, &str)]) -> Checked<()> {
        match features.iter().find(|(keyword, _)| self.sees(keyword)) {
            Some((_, feature)) => Err(self.peek().span.mistake(format!("{feature} are not supported"))),
            None => Ok(()),
        }
    }

    pub fn name(&mut self, what: &str) -> Checked<Name> {
        if RESERVED.iter().any(|word| self.sees(word)) {
            return Err(self.expected(what));
        }
        self.word(what)
    }

    /// A name, in a place where even a reserved word can be nothing else.
    pub fn word(&mut self, what: &str) -> Checked<Name> {
        if !matches!(self.peek().kind, Kind::Word | Kind::QuotedName) || self.peek().text.is_empty() {
            return Err(self.expected(what));
        }
        let token = self.take();
        Ok(Name { text: token.value(), span: token.span })
    }

    /// Words joined by any of the symbols, such as `window.time` or `math:abs`.
    pub fn path(&mut self, what: &str, joints: &[&str]) -> Checked<Name> {
        const MAX_PARTS: usize = 8;
        let mut path = self.word(what)?;
        for _ in 1..MAX_PARTS {
            let Some(joint) = joints.iter().find(|joint| self.eat(joint)) else { break };
            let part = self.word(what)?;
            path = Name { text: format!("{}{joint}{}", path.text, part.text), span: path.span.to(part.span) };
        }
        Ok(path)
    }

    pub fn stream_name(&mut self) -> Checked<Name> {
        let start = self.peek().span;
        self.refuse(&[("!", "fault streams")])?;
        let prefix = if self.eat("#") { "#" } else { "" };
        let name = self.name("a stream's name")?;
        Ok(Name { text: format!("{prefix}{}", name.text), span: self.since(start) })
    }

    pub fn whole_number(&mut self) -> Checked<u32> {
        match self.peek().text.parse() {
            Ok(number) if self.peek().kind == Kind::Number => {
                self.take();
                Ok(number)
            }
            _ => Err(self.expected(&format!("a whole number up to {}", u32::MAX))),
        }
    }

    /// One item or more, with commas between.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Checked<T>) -> Checked<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            if items.len() == MAX_FIELDS {
                return Err(self.peek().span.mistake(format!("a list may have at most {MAX_FIELDS} items")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// A list in brackets, which may be empty.
    pub fn bracketed<T>(&mut self, item: impl FnMut(&mut Self) -> Checked<T>) -> Checked<Vec<T>> {
        self.expect("(")?;
        let items = if self.sees(")") { Vec::new() } else { self.list(item)? };
        if self.eat(")") { Ok(items) } else { Err(self.expected("`,` or `)`")) }
    }

    /// Every recursion of the grammar goes through here.
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        if self.nesting == MAX_NESTING {
            return Err(too_deep(self.peek().span));
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    /// What `parse` gives, and the wording of the tokens that it took.
    pub fn worded<T>(&mut self, parse: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<(T, String)> {
        self.wording.clear();
        Ok((parse(self)?, std::mem::take(&mut self.wording)))
    }
}

pub fn too_deep(span: Span) -> Mistake {
    span.mistake(format!("this is nested too deeply: the limit is {MAX_NESTING} levels"))
}
