//! Evaluates expressions, and calls the global functions.

use super::arguments::Arguments;
use super::parse_expressions::COMPARISONS;
use super::render::Renderer;
use super::syntax::{Argument, Expression, Step};
use super::value::{List, Shape, Value};
use super::{
    Dialect, Failure, Result, budget, clock, fail, failure, methods, namespace_lists, operators, predicates, slicing,
};

const FUNCTIONS: [&str; 5] = ["range", "dict", "namespace", "raise_exception", "strftime_now"];
/// The limit of Jinja's sandbox.
const MAX_RANGE: usize = 100_000;

impl<'a> Renderer<'a> {
    pub fn evaluate(&mut self, expression: &'a Expression) -> Result<Value> {
        self.deeper(|this| match expression {
            Expression::None => Ok(Value::None),
            Expression::Bool(flag) => Ok(Value::Bool(*flag)),
            Expression::Int(int) => Ok(Value::Int(*int)),
            Expression::Float(float) => Ok(Value::Float(*float)),
            Expression::Text(text) => Value::string(text),
            Expression::Name(name) => this.variable(name).and_then(|value| this.defined_enough(value, name)),
            Expression::List(items) => this.list(Shape::List, items),
            Expression::Tuple(items) => this.list(Shape::Tuple, items),
            Expression::Dict(items) => this.dict(items),
            Expression::Macro(index) => Ok(Value::Macro { index: *index as u32, scope: this.scope() as u32 }),
            Expression::Unary(operator, operand) => operators::unary(operator, &this.evaluate(operand)?),
            Expression::Chain(first, rest) => this.chain(first, rest),
            Expression::Steps(base, steps) => match &**base {
                Expression::Name(name) => this.variable(name).and_then(|value| this.follow(value, name, steps)),
                _ => this.evaluate(base).and_then(|value| this.follow(value, "", steps)),
            },
            Expression::Choice(arms, otherwise) => {
                for (condition, value) in arms {
                    if this.evaluate(condition)?.is_true() {
                        return this.evaluate(value);
                    }
                }
                otherwise.as_ref().map_or(Ok(Value::Undefined), |value| this.evaluate(value))
            }
        })
    }

    fn variable(&self, name: &str) -> Result<Value> {
        let function = || FUNCTIONS.into_iter().find(|function| *function == name).map(Value::Function);
        Ok(self.look_up(name)?.or_else(function).unwrap_or(Value::Undefined))
    }

    fn defined_enough(&self, value: Value, name: &str) -> Result<Value> {
        if self.program.dialect == Dialect::Code && matches!(value, Value::Undefined) {
            Err(undefined(name))
        } else {
            Ok(value)
        }
    }

    fn list(&mut self, shape: Shape, items: &'a [Expression]) -> Result<Value> {
        Value::collect(shape, &mut items.iter().map(|item| self.evaluate(item)))
    }

    fn dict(&mut self, items: &'a [Expression]) -> Result<Value> {
        let mut dict = List::new(Shape::Dict);
        for [key, value] in items.as_chunks().0 {
            dict.insert(self.evaluate(key)?, self.evaluate(value)?)?;
        }
        Ok(dict.into())
    }

    fn chain(&mut self, first: &'a Expression, rest: &'a [(&'static str, Expression)]) -> Result<Value> {
        let mut left = self.evaluate(first)?;
        for (index, (operator, right)) in rest.iter().enumerate() {
            left = match *operator {
                "or" if left.is_true() => break,
                "and" if !left.is_true() => break,
                "or" | "and" => self.evaluate(right)?,
                _ if COMPARISONS.contains(operator) => {
                    let right = self.evaluate(right)?;
                    match predicates::holds(operator, &left, &right)? {
                        true if index + 1 < rest.len() => right,
                        holds => return Ok(Value::Bool(holds)),
                    }
                }
                _ => operators::binary(operator, left, &self.evaluate(right)?)?,
            };
        }
        Ok(left)
    }

    /// `name` is what the template calls `value`, for errors.
    pub fn follow(&mut self, mut value: Value, mut name: &'a str, mut steps: &'a [Step]) -> Result<Value> {
        if let Value::Namespace(index) = value
            && let [Step::Attribute(field), Step::Attribute(method), Step::Call(arguments), rest @ ..] = steps
            && ["append", "pop"].contains(&method.as_str())
        {
            let given = self.arguments(arguments)?;
            value = namespace_lists::change(&mut self.namespaces[index], field, method, &given)?;
            steps = rest;
        }
        for step in steps {
            budget::charge_instructions(1)?;
            if matches!(step, Step::Filter(filter, _) if filter != "default") {
                value = self.defined_enough(value, name)?;
            }
            value = match step {
                Step::Filter(name, arguments) => {
                    self.arguments(arguments).and_then(|given| self.filter(name, &value, &given))?
                }
                Step::Test { name, arguments, is_negated } => {
                    Value::Bool(predicates::test(name, &value, &self.arguments(arguments)?)? != *is_negated)
                }
                _ if matches!(value, Value::Undefined) => return Err(undefined(name)),
                Step::Attribute(name) => self.attribute(&value, name)?,
                Step::Item(key) => self.evaluate(key).and_then(|key| self.item(&value, &key))?,
                Step::Slice(bounds) => slicing::slice(&value, &self.list(Shape::List, &**bounds)?.items()?.items)?,
                Step::Call(arguments) => self.arguments(arguments).and_then(|given| self.call(&value, &given))?,
            };
            name = if let Step::Attribute(name) | Step::Item(Expression::Text(name)) = step { name } else { "" };
        }
        self.defined_enough(value, name)
    }

    fn arguments(&mut self, arguments: &'a [Argument]) -> Result<Arguments> {
        let mut given = Arguments::new();
        for argument in arguments {
            match argument {
                Argument::Positional(value) => given.positional.push(self.evaluate(value)?)?,
                Argument::Named(name, value) => given.named.insert(Value::string(name)?, self.evaluate(value)?)?,
                Argument::Spread(list) => self
                    .evaluate(list)?
                    .items()?
                    .items
                    .iter()
                    .try_for_each(|item| given.positional.push(item.clone()))?,
                Argument::SpreadNamed(dict) => {
                    for [name, value] in self.evaluate(dict)?.dict()?.entries() {
                        given.named.insert(name.clone(), value.clone())?;
                    }
                }
            }
        }
        Ok(given)
    }

    fn call(&mut self, called: &Value, arguments: &Arguments) -> Result<Value> {
        match called {
            Value::Macro { index, scope } => self.call_macro(*index as usize, *scope as usize, arguments),
            Value::Method(owner, name) => {
                methods::call(&owner.items[0], name, arguments).map_err(|error| error.within(name))
            }
            Value::Function(name) => self.function(name, arguments),
            Value::Loop(..) => arguments.bind("iterable").and_then(|[items]| self.recurse(&items)),
            _ => fail!("{} cannot be called", called.type_name()),
        }
    }

    #[inline(never)]
    fn function(&mut self, name: &str, arguments: &Arguments) -> Result<Value> {
        match name {
            "range" => range(arguments.bind("")?),
            "dict" => arguments.to_dict().map(Value::from),
            "namespace" => {
                budget::check_items(self.namespaces.len() + 1)?;
                self.namespaces.push(arguments.to_dict()?);
                Ok(Value::Namespace(self.namespaces.len() - 1))
            }
            "strftime_now" => arguments.bind("format").and_then(|[format]| clock::now(format.text()?).map(Value::from)),
            _ => arguments.bind("message").and_then(|[message]| Err(failure!("{}", &message.to_text()?[..]))),
        }
    }
}

fn undefined(name: &str) -> Failure {
    failure!("{} is undefined", if name.is_empty() { "a value that it uses" } else { name })
}

fn range([first, second, step]: [Value; 3]) -> Result<Value> {
    let (start, stop) = if second.given().is_some() { (first.int()?, second.int()?) } else { (0, first.int()?) };
    let step = step.int_or(1)?;
    if step == 0 {
        fail!("the step of a range is zero");
    }
    let count = if (stop > start) == (step > 0) { stop.abs_diff(start).div_ceil(step.unsigned_abs()) } else { 0 };
    if count > MAX_RANGE as u64 {
        fail!("it made a range of over {MAX_RANGE} items");
    }
    let number = |index: i64| Ok(Value::Int(start.wrapping_add(index.wrapping_mul(step))));
    Value::collect(Shape::List, &mut (0..count as i64).map(number))
}
