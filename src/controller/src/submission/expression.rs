//! One expression in CEL: compiled with its mistakes found early, and evaluated within bounds.

use std::collections::{BTreeSet, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};
use std::thread;

use cel::common::ast::{EntryExpr, Expr, LiteralValue, operators};
use cel::extractors::This;
use cel::{Context, Deadline, Env, ExecutionError, IdedExpr, RuntimeOptions};
use regex::bytes::RegexBuilder;
use serde_json::Value;

use crate::text::cut;

const MOST_ITERATIONS: u64 = 10_000;
const DEEPEST: u16 = 32;
/// How many copies of its input a value may hold. A few loops could otherwise double a text until memory is full.
const MOST_COPIES: u64 = 100;
const PARSER_STACK: usize = 64 << 20;
const TYPES: [&str; 8] = ["bool", "double", "int", "list", "map", "null_type", "string", "uint"];
/// None of these gives more than it takes.
const FUNCTIONS: &str = "bool contains double dyn endsWith hasValue indexOf int lastIndexOf lowerAscii matches or \
    orValue size split startsWith string substring trim type uint upperAscii value";

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    environment.add_extension(cel::extensions::strings).expect("it adds only names of its own");
    environment.set_options(RuntimeOptions::default().with_max_iterations(MOST_ITERATIONS));
    Arc::new(environment)
});

#[derive(Debug)]
pub struct Expression {
    tree: IdedExpr,
    /// The fields that it names, each after its variable, such as `spec` and `time`.
    pub fields: BTreeSet<(String, String)>,
}

/// The variables that expressions are evaluated with.
pub struct Scope<'a>(Context<'a, 'a>);

impl Expression {
    pub fn compile(text: &str, variables: &[&str]) -> Result<Self, String> {
        let parse = || {
            let tree = ENVIRONMENT.parser().max_recursion_depth(DEEPEST).parse(text).map_err(|errors| {
                let first = errors.errors.first();
                first.map_or_else(String::new, |error| format!("column {}: {}", error.pos.1, cut(&error.msg, 200)))
            })?;
            let known = variables.iter().chain(&TYPES).map(|name| (*name, 1)).collect();
            let mut survey = Survey { known, fields: BTreeSet::new() };
            survey.copies(&tree, 0)?;
            let fields = survey.fields;
            Ok(Self { tree, fields })
        };
        // The parser needs a deep stack, and a bug in it must not end the controller.
        thread::scope(|scope| {
            let parser = thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, parse);
            parser.map_err(|error| error.to_string())?.join().unwrap_or_else(|_| Err("cannot be parsed".into()))
        })
    }

    pub fn evaluate(&self, scope: &Scope) -> Result<Value, String> {
        match catch_unwind(AssertUnwindSafe(|| scope.0.resolve(&self.tree))) {
            Ok(Ok(value)) => to_json(&value).ok_or_else(|| "gives a value that no field can hold".into()),
            Ok(Err(ExecutionError::Interrupted)) => Err("takes too long".into()),
            Ok(Err(ExecutionError::IterationBudgetExceeded { limit })) => {
                Err(format!("is too costly: it loops more than {limit} times"))
            }
            Ok(Err(ExecutionError::NoSuchKey(key))) => {
                Err(format!("reads {}, which this job does not have; test it with has() first", cut(&key, 60)))
            }
            Ok(Err(error)) => Err(format!("fails: {}", cut(&error.to_string(), 200))),
            Err(_) => Err("cannot be evaluated".into()),
        }
    }

    pub fn test(&self, scope: &Scope) -> Result<bool, String> {
        self.evaluate(scope)?.as_bool().ok_or_else(|| "gives neither true nor false".into())
    }
}

impl<'a> Scope<'a> {
    pub fn new(variables: [(&str, &Value); 2], deadline: &'a Deadline) -> Self {
        let mut context = Context::with_env(ENVIRONMENT.clone());
        context.set_interrupt(deadline);
        variables.into_iter().for_each(|(name, value)| context.add_variable_from_value(name, from_json(value)));
        // It fails only if the crate has a `matches` of its own, which then serves.
        let _ = context.add_function("matches", matches);
        Self(context)
    }
}

/// With ASCII's classes, as in the API server.
fn matches(This(text): This<Arc<String>>, pattern: Arc<String>) -> Result<bool, ExecutionError> {
    let regex = RegexBuilder::new(&pattern).unicode(false).size_limit(1 << 16).build();
    let regex =
        regex.map_err(|error| ExecutionError::function_error("matches", error.to_string().replace('\n', " ")))?;
    Ok(regex.is_match(text.as_bytes()))
}

/// Walks an expression for names that do not exist, and for values that could grow too large.
struct Survey<'a> {
    /// The variables in scope, innermost last, and how many copies of the input each may hold.
    known: Vec<(&'a str, u64)>,
    fields: BTreeSet<(String, String)>,
}

impl<'a> Survey<'a> {
    fn copies(&mut self, tree: &'a IdedExpr, depth: u16) -> Result<u64, String> {
        if depth > DEEPEST {
            return Err(format!("is nested more than {DEEPEST} deep; split it"));
        }
        let (parts, are_joined): (Vec<&IdedExpr>, _) = match &tree.expr {
            Expr::Literal(_) | Expr::Unspecified => return Ok(1),
            Expr::Ident(name) => {
                let known = self.known.iter().rfind(|(known, _)| known == name);
                return known
                    .map(|(_, copies)| *copies)
                    .ok_or_else(|| format!("{name} is no variable; use spec or job"));
            }
            Expr::Struct(it) => return Err(format!("{} is no type; write a map", it.type_name)),
            Expr::Select(select) => {
                self.note_field(&select.operand, &select.field);
                (vec![&select.operand], false)
            }
            Expr::Call(call) => {
                let name = call.func_name.as_str();
                if name.starts_with(char::is_alphabetic) && !FUNCTIONS.split_whitespace().any(|known| known == name) {
                    return Err(format!("{name} is no function that a rule can call"));
                }
                if let (operators::OPT_SELECT | operators::INDEX | operators::OPT_INDEX, [operand, key]) =
                    (name, &call.args[..])
                    && let Expr::Literal(LiteralValue::String(field)) = &key.expr
                {
                    self.note_field(operand, field.inner());
                }
                (call.target.as_deref().into_iter().chain(&call.args).collect(), name == operators::ADD)
            }
            Expr::List(list) => (list.elements.iter().collect(), true),
            Expr::Map(map) => {
                let pairs = map.entries.iter().flat_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                    EntryExpr::StructField(field) => vec![&field.value],
                });
                (pairs.collect(), true)
            }
            Expr::Comprehension(it) => {
                let (range, outer) = (self.copies(&it.iter_range, depth + 1)?, self.known.len());
                self.known.extend([(it.iter_var.as_str(), range), (it.accu_var.as_str(), 0)]);
                let step = self.copies(&it.loop_step, depth + 1)?;
                self.known.truncate(outer);
                return Ok(step);
            }
        };
        let mut copies = 1;
        for (place, part) in parts.into_iter().filter(|part| !matches!(part.expr, Expr::Literal(_))).enumerate() {
            let own = self.copies(part, depth + 1)?;
            copies = if are_joined && place > 0 { copies + own } else { copies.max(own) };
        }
        if copies > MOST_COPIES { Err("is too costly: it builds too large a value".into()) } else { Ok(copies) }
    }

    fn note_field(&mut self, operand: &IdedExpr, field: &str) {
        if let Expr::Ident(variable) = &operand.expr {
            self.fields.insert((variable.clone(), field.into()));
        }
    }
}

fn from_json(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(truth) => cel::Value::Bool(*truth),
        Value::Number(number) => cel::Value::Int(number.as_i64().unwrap_or(i64::MAX)),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(from_json)).into(),
        Value::Object(map) => {
            HashMap::<_, _>::from_iter(map.iter().map(|(name, value)| (name.clone(), from_json(value)))).into()
        }
    }
}

fn to_json(value: &cel::Value) -> Option<Value> {
    Some(match value {
        cel::Value::Null => Value::Null,
        cel::Value::Bool(truth) => (*truth).into(),
        cel::Value::Int(number) => (*number).into(),
        cel::Value::UInt(number) => (*number).into(),
        cel::Value::Float(number) => (*number).into(),
        cel::Value::String(text) => text.as_str().into(),
        cel::Value::List(items) => items.iter().map(to_json).collect::<Option<_>>()?,
        cel::Value::Map(map) => Value::Object(
            map.map.iter().map(|(key, value)| Some((key.to_string(), to_json(value)?))).collect::<Option<_>>()?,
        ),
        _ => return None,
    })
}
