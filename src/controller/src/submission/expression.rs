//! One expression in CEL: compiled with its mistakes found early, and evaluated within bounds.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};
use std::thread;

use cel::extractors::This;
use cel::{Context, Deadline, Env, ExecutionError, IdedExpr, RuntimeOptions};
use serde_json::Value;

use super::survey::{DEEPEST, Findings, regex, survey, too_deep};
use crate::text::cut;

const MOST_ITERATIONS: u64 = 10_000;
const PARSER_STACK: usize = 64 << 20;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    environment.add_extension(cel::extensions::strings).expect("it adds only names of its own");
    environment.set_options(RuntimeOptions::default().with_max_iterations(MOST_ITERATIONS));
    Arc::new(environment)
});

#[derive(Debug)]
pub struct Expression {
    tree: IdedExpr,
    pub findings: Findings,
}

/// The variables that expressions are evaluated with.
pub struct Scope<'a>(Context<'a, 'a>);

impl Expression {
    pub fn compile(text: &str, variables: &[&str]) -> Result<Self, String> {
        let parse = || {
            let tree = ENVIRONMENT.parser().max_recursion_depth(DEEPEST).parse(text).map_err(|errors| {
                let first = errors.errors.first();
                first.map_or_else(String::new, |error| match error.msg.contains("Recursion limit") {
                    true => too_deep(),
                    false => format!("column {}: {}", error.pos.1, cut(&error.msg, 200)),
                })
            })?;
            Ok(Self { findings: survey(&tree, variables)?, tree })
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

fn matches(This(text): This<Arc<String>>, pattern: Arc<String>) -> Result<bool, ExecutionError> {
    let regex = regex(&pattern).map_err(|cause| ExecutionError::function_error("matches", cause))?;
    Ok(regex.is_match(text.as_bytes()))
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
