//! The flags that shape an answer, and how its pieces are shown.

use super::io::{note, parse_json, print, read_file};
use crate::error::{Result, error};
use crate::{Format, GenerateOptions, Piece, Tool, ToolChoice};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::Value as Json;
use std::io::{Write, stderr};
use std::path::{Path, PathBuf};

#[derive(Args)]
#[command(next_help_heading = "Format and tool options")]
pub struct Shape {
    /// Answer with a JSON object
    #[arg(long, group = "format")]
    json: bool,
    /// Answer with JSON that fits the JSON Schema in this file
    #[arg(long, group = "format", value_name = "FILE")]
    json_schema: Option<PathBuf>,
    /// Answer with text that this regular expression matches
    #[arg(long, group = "format", value_name = "PATTERN", allow_hyphen_values = true)]
    regex: Option<String>,
    /// Answer with text of the Lark or GBNF grammar in this file
    #[arg(long, group = "format", value_name = "FILE")]
    grammar: Option<PathBuf>,
    /// Fail if the answer or a call breaks a part of its schema that could not be enforced
    #[arg(long)]
    strict: bool,
    /// Offer the tools in this file, a JSON list in OpenAI's shape. Calls are printed as lines of JSON, and the next
    /// turns are their results
    #[arg(long, value_name = "FILE", conflicts_with = "raw")]
    tools: Option<PathBuf>,
    /// auto, none, required, or the name of the tool to call
    #[arg(long, value_name = "CHOICE", requires = "tools")]
    tool_choice: Option<String>,
    /// Switch the model's reasoning, which goes to stderr [default: as its template has it]
    #[arg(long, conflicts_with = "raw", value_parser = PossibleValuesParser::new(["on", "off"]).map(|word| word == "on"))]
    reasoning: Option<bool>,
}

fn read_json(path: &Path) -> Result<Json> {
    parse_json(&read_file(path)?, path.display())
}

fn read_tools(path: &Path) -> Result<Vec<Tool>> {
    let json = read_json(path)?;
    let list = json.as_array().ok_or_else(|| error!(InvalidInput, "the tools must be a list"));
    list.and_then(|list| list.iter().map(Tool::from_json).collect()).map_err(|cause| cause.about(path.display()))
}

impl Shape {
    pub fn options(&self) -> Result<GenerateOptions> {
        let formats = [
            self.json.then_some(Format::Json),
            self.json_schema.as_deref().map(read_json).transpose()?.map(Format::Schema),
            self.regex.clone().map(Format::Regex),
            self.grammar.as_deref().map(read_file).transpose()?.map(Format::Grammar),
        ];
        Ok(GenerateOptions {
            format: formats.into_iter().flatten().next(),
            tools: self.tools.as_deref().map(read_tools).transpose()?.unwrap_or_default(),
            tool_choice: match self.tool_choice.as_deref() {
                None | Some("auto") => ToolChoice::Auto,
                Some("none") => ToolChoice::None,
                Some("required") => ToolChoice::Required,
                Some(name) => ToolChoice::Named(name.into()),
            },
            reasoning: self.reasoning,
            strict: self.strict,
            ..GenerateOptions::default()
        })
    }
}

/// Keeps the reasoning off stdout, so that what is there can be parsed.
#[derive(Default)]
pub struct Printer {
    is_reasoning: bool,
    has_text: bool,
    has_call: bool,
}

impl Printer {
    pub fn show(&mut self, piece: &Piece) -> Result<()> {
        self.set_reasoning(matches!(piece, Piece::Reasoning(_)));
        match piece {
            Piece::Reasoning(text) => {
                let _ = write!(stderr(), "{text}");
                Ok(())
            }
            Piece::Text(text) => {
                self.has_text = true;
                print(text)
            }
            Piece::ToolCall { name, .. } => {
                let before = match std::mem::replace(&mut self.has_call, true) {
                    true => "}\n",
                    false if self.has_text => "\n",
                    false => "",
                };
                print(format_args!("{before}{{\"name\":\"{name}\",\"arguments\":"))
            }
            Piece::Arguments { text, .. } => print(text),
        }
    }

    pub fn finish(mut self, is_cut: bool) -> Result<()> {
        self.set_reasoning(false);
        print(if self.has_call && !is_cut { "}\n" } else { "\n" })
    }

    fn set_reasoning(&mut self, is_reasoning: bool) {
        if std::mem::replace(&mut self.is_reasoning, is_reasoning) && !is_reasoning {
            note("\n");
        }
    }
}
