//! Reads a grammar's text.

use super::super::Result;
use std::ops::RangeInclusive;

const MAX_NESTING: usize = 200;

pub enum Expression<'a> {
    Text(String),
    /// One character.
    Class(Set),
    Rule(&'a str),
    /// One token, by ids.
    Tokens(Set),
    /// One token, by its spelling, or any other.
    NamedToken {
        name: &'a str,
        is_negated: bool,
    },
    Sequence(Vec<Self>),
    Choice(Vec<Self>),
    Repeat {
        item: Box<Self>,
        least: u32,
        most: Option<u32>,
    },
}

#[derive(Clone)]
pub struct Set {
    pub ranges: Vec<RangeInclusive<u32>>,
    pub is_negated: bool,
}

impl Set {
    pub fn contains(&self, member: u32) -> bool {
        self.ranges.iter().any(|range| range.contains(&member)) != self.is_negated
    }
}

/// Whether it starts as GBNF does, and not as Lark.
pub fn is_gbnf(source: &str) -> bool {
    let mut reader = Reader { rest: source, nesting: 0 };
    reader.skip_space();
    reader.starts_rule()
}

/// Each rule's name and body.
pub fn rules(source: &str) -> Result<Vec<(&str, Expression<'_>)>> {
    let mut reader = Reader { rest: source, nesting: 0 };
    reader.rules().map_err(|cause| {
        format!("{cause} at line {}", source[..source.len() - reader.rest.len()].matches('\n').count() + 1)
    })
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '-' | '_')
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    rest: &'a str,
    nesting: usize,
}

impl<'a> Reader<'a> {
    fn skip(&mut self, wanted: &str) -> bool {
        self.rest.strip_prefix(wanted).map(|after| self.rest = after).is_some()
    }

    /// And comments. A rule runs on to the next one, whatever its lines.
    fn skip_space(&mut self) {
        self.rest = self.rest.trim_start();
        while self.skip("#") {
            self.rest = self.rest.trim_start_matches(|character| !matches!(character, '\n' | '\r')).trim_start();
        }
    }

    fn name(&mut self) -> &'a str {
        let name;
        (name, self.rest) = self.rest.split_at(self.rest.find(|next| !is_in_name(next)).unwrap_or(self.rest.len()));
        self.skip_space();
        name
    }

    fn starts_rule(mut self) -> bool {
        !self.name().is_empty() && self.skip("::=")
    }

    fn rules(&mut self) -> Result<Vec<(&'a str, Expression<'a>)>> {
        let mut rules = Vec::new();
        self.skip_space();
        while let Some(next) = self.rest.chars().next() {
            if !self.starts_rule() {
                return Err(format!("unexpected {next:?}"));
            }
            let name = self.name();
            self.skip("::=");
            rules.push((name, self.choice()?));
        }
        Ok(rules)
    }

    fn choice(&mut self) -> Result<Expression<'a>> {
        let mut options = vec![self.sequence()?];
        while self.skip("|") {
            options.push(self.sequence()?);
        }
        Ok(Expression::Choice(options))
    }

    fn sequence(&mut self) -> Result<Expression<'a>> {
        let mut items = Vec::new();
        self.skip_space();
        while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) && !self.starts_rule() {
            let outside = self.nesting;
            let mut item = self.item()?;
            self.skip_space();
            while let Some((least, most)) = self.repetition()? {
                self.nest()?;
                item = Expression::Repeat { item: Box::new(item), least, most };
                self.skip_space();
            }
            self.nesting = outside;
            items.push(item);
        }
        Ok(Expression::Sequence(items))
    }

    fn nest(&mut self) -> Result<()> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING { Err(format!("it is nested more than {MAX_NESTING} deep")) } else { Ok(()) }
    }

    fn repetition(&mut self) -> Result<Option<(u32, Option<u32>)>> {
        let signs = [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))];
        if let Some((_, bounds)) = signs.into_iter().find(|(sign, _)| self.skip(sign)) {
            return Ok(Some(bounds));
        }
        if !self.skip("{") {
            return Ok(None);
        }
        let inside = self.until('}').ok_or("a { is not closed")?;
        let (least, most) = inside.split_once(',').unwrap_or((inside, inside));
        let bound = |text: &str| Some(text.trim()).filter(|text| !text.is_empty()).map(str::parse::<u32>).transpose();
        match (bound(least), bound(most)) {
            (Ok(least), Ok(most)) if most.is_none() || least <= most => Ok(Some((least.unwrap_or(0), most))),
            _ => Err(format!("{{{inside}}} is no count")),
        }
    }

    fn until(&mut self, end: char) -> Option<&'a str> {
        let inside;
        (inside, self.rest) = self.rest.split_once(end)?;
        Some(inside)
    }

    fn item(&mut self) -> Result<Expression<'a>> {
        if self.rest.starts_with(is_in_name) {
            return Ok(Expression::Rule(self.name()));
        }
        if self.rest.starts_with(['<', '!']) {
            return self.token();
        }
        match self.take()? {
            '"' => {
                let mut text = String::new();
                while !self.skip("\"") {
                    text.push(self.character()?);
                }
                Ok(Expression::Text(text))
            }
            '[' => {
                let mut class = Set { ranges: Vec::new(), is_negated: self.skip("^") };
                while !self.skip("]") {
                    let low = self.character()?;
                    let high = if !self.rest.starts_with("-]") && self.skip("-") { self.character()? } else { low };
                    class.ranges.push(low.into()..=high.into());
                }
                Ok(Expression::Class(class))
            }
            '.' => Ok(Expression::Class(Set { ranges: Vec::new(), is_negated: true })),
            '(' => {
                self.nest()?;
                let inside = self.choice()?;
                if self.skip(")") { Ok(inside) } else { Err("a ( is not closed".into()) }
            }
            other => Err(format!("unexpected {other:?}")),
        }
    }

    /// `<think>` or `<[1,5-9]>`, and either after `!`.
    fn token(&mut self) -> Result<Expression<'a>> {
        let is_negated = self.skip("!");
        let end =
            self.rest.find('>').filter(|_| self.rest.starts_with('<')).ok_or("a token must stand between < and >")?;
        let name;
        (name, self.rest) = self.rest.split_at(end + 1);
        let Some(ids) = name.strip_prefix("<[").and_then(|rest| rest.strip_suffix("]>")) else {
            return Ok(Expression::NamedToken { name, is_negated });
        };
        let range = |text: &str| {
            let (low, high) = text.split_once('-').unwrap_or((text, text));
            Some(low.trim().parse().ok()?..=high.trim().parse().ok()?)
        };
        let ranges =
            ids.split(',').map(range).collect::<Option<_>>().ok_or_else(|| format!("{name} has no token ids"))?;
        Ok(Expression::Tokens(Set { ranges, is_negated }))
    }

    fn take(&mut self) -> Result<char> {
        let first = self.rest.chars().next().ok_or("a string or class is not closed")?;
        self.rest = &self.rest[first.len_utf8()..];
        Ok(first)
    }

    fn character(&mut self) -> Result<char> {
        if !self.skip("\\") {
            return self.take();
        }
        let digits = match self.take()? {
            'x' => 2,
            'u' => 4,
            'U' => 8,
            'n' => return Ok('\n'),
            'r' => return Ok('\r'),
            't' => return Ok('\t'),
            other => return Ok(other),
        };
        let code = self.rest.get(..digits).and_then(|hex| char::from_u32(u32::from_str_radix(hex, 16).ok()?));
        let code = code.ok_or("a bad escape")?;
        self.rest = &self.rest[digits..];
        Ok(code)
    }
}
