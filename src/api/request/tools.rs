//! A request's tools, and the calls that earlier answers made. The engine judges their names and schemas.

use crate::api::fields::{FLAG, Fields, OBJECT, OBJECTS, Rule, RuleFor, TEXT};
use crate::engine::{GenerateOptions, ToolCall};
use crate::error::{Result, ensure};
use crate::text::{Tool, ToolChoice};
use serde_json::Value as Json;

const CHOICE_BY_WORD: RuleFor<ToolChoice> = Rule(r#""auto" or "none" or "required", or an object"#, |json| {
    Some(match json.as_str()? {
        "auto" => ToolChoice::Auto,
        "none" => ToolChoice::None,
        "required" => ToolChoice::Required,
        _ => return None,
    })
});

pub fn read(request: &Fields, options: &mut GenerateOptions) -> Result<()> {
    for (index, tool) in request.optional("tools", OBJECTS)?.unwrap_or_default().iter().enumerate() {
        options.tools.push(read_tool(tool, format!("tools[{index}]"))?);
    }
    options.tool_choice = match request.inside("tool_choice") {
        Ok(choice) if choice.has("allowed_tools") => keep_allowed(&choice, &mut options.tools)?,
        Ok(named) => ToolChoice::Named(read_name(&named)?.into()),
        Err(_) => request.optional("tool_choice", CHOICE_BY_WORD)?.unwrap_or_default(),
    };
    if let Some(is_allowed) = request.optional("parallel_tool_calls", FLAG)? {
        options.parallel_tool_calls = is_allowed;
    }
    Ok(())
}

pub fn read_call(json: &Json, path: String) -> Result<ToolCall> {
    let call = Fields::at(json, path)?.ignoring(&["index"]);
    let function = function_of(&call, &["type", "function", "id"])?.ignoring(&["parsed_arguments"]);
    let call = ToolCall {
        id: call.required("id", TEXT)?.into(),
        name: function.required("name", TEXT)?.into(),
        arguments: function.required("arguments", TEXT)?.into(),
    };
    function.allow_only(&["name", "arguments"])?;
    Ok(call)
}

fn read_tool(json: &Json, path: String) -> Result<Tool> {
    let function = function_of(&Fields::at(json, path)?, &["type", "function"])?;
    function.required("name", TEXT)?;
    function.optional("description", TEXT)?;
    function.optional("parameters", OBJECT)?;
    function.optional("strict", FLAG)?;
    function.allow_only(&["name", "description", "parameters", "strict"])?;
    Tool::from_json(json)
}

/// OpenAI's way to offer only some of the tools.
fn keep_allowed(choice: &Fields, tools: &mut Vec<Tool>) -> Result<ToolChoice> {
    choice.type_among(&["allowed_tools"])?;
    choice.allow_only(&["type", "allowed_tools"])?;
    let allowed = choice.inside("allowed_tools")?;
    allowed.allow_only(&["mode", "tools"])?;
    let mut names = Vec::new();
    for (index, tool) in allowed.required("tools", OBJECTS)?.iter().enumerate() {
        let name = read_name(&Fields::at(tool, allowed.path_of(&format!("tools[{index}]")))?)?;
        let is_known = tools.iter().any(|tool| tool.name == name);
        ensure!(is_known, InvalidInput, "the tool choice names {name:.80}, and no tool has that name");
        names.push(name);
    }
    tools.retain(|tool| names.contains(&&*tool.name));
    allowed.required("mode", CHOICE_BY_WORD)
}

fn read_name<'a>(choice: &Fields<'a>) -> Result<&'a str> {
    let function = function_of(choice, &["type", "function"])?;
    let name = function.required("name", TEXT)?;
    function.allow_only(&["name"])?;
    Ok(name)
}

/// A tool, a call and a choice each wrap a function, in an object with the `known` fields.
fn function_of<'a>(wrapper: &Fields<'a>, known: &[&str]) -> Result<Fields<'a>> {
    wrapper.type_among(&["function"])?;
    let function = wrapper.inside("function")?;
    wrapper.allow_only(known)?;
    Ok(function)
}
