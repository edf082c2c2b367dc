//! Walks a parsed expression for the mistakes that need no job to show, and lists the fields that it reads.

use std::collections::BTreeSet;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use regex::bytes::{Regex, RegexBuilder};
use serde_json::{Value, json};

pub const DEEPEST: u16 = 32;
/// How many copies of its input a value may hold. A few loops could otherwise double a text until memory is full.
const MOST_COPIES: u64 = 100;
const TYPES: [&str; 8] = ["bool", "double", "int", "list", "map", "null_type", "string", "uint"];
/// None of these gives more than it takes.
const FUNCTIONS: &str = "bool contains double dyn endsWith hasValue indexOf int lastIndexOf lowerAscii matches or \
    orValue size split startsWith string substring trim type uint upperAscii value";

/// A variable and the fields below it, such as `spec`, `gpus` and `total`.
pub type Path = Vec<String>;

#[derive(Debug, Default)]
pub struct Findings {
    pub fields: BTreeSet<Path>,
    /// Each field that is tested for equality with a constant. CEL finds two types unequal, and gives no error.
    pub comparisons: Vec<(Path, Value)>,
}

/// Fails for a name that does not exist, a bad pattern, or a value that could grow too large.
pub fn survey(tree: &IdedExpr, variables: &[&str]) -> Result<Findings, String> {
    let known = variables.iter().chain(&TYPES).map(|name| (*name, 1)).collect();
    let mut survey = Survey { known, findings: Findings::default() };
    survey.copies(tree, 0)?;
    Ok(survey.findings)
}

pub fn too_deep() -> String {
    format!("is nested more than {DEEPEST} deep; split it")
}

/// With ASCII's classes, as in the API server.
pub fn regex(pattern: &str) -> Result<Regex, String> {
    let regex = RegexBuilder::new(pattern).unicode(false).size_limit(1 << 16).build();
    regex.map_err(|error| error.to_string().lines().last().unwrap_or_default().replace("error: ", ""))
}

struct Survey<'a> {
    /// The variables in scope, innermost last, and how many copies of the input each may hold.
    known: Vec<(&'a str, u64)>,
    findings: Findings,
}

impl<'a> Survey<'a> {
    fn copies(&mut self, tree: &'a IdedExpr, depth: u16) -> Result<u64, String> {
        if depth > DEEPEST {
            return Err(too_deep());
        }
        self.findings.fields.extend(path(tree).filter(|path| path.len() > 1));
        let (parts, are_joined): (Vec<&IdedExpr>, _) = match &tree.expr {
            Expr::Literal(_) | Expr::Unspecified => return Ok(1),
            Expr::Ident(name) => {
                let known = self.known.iter().rfind(|(known, _)| known == name);
                let advice = || format!("{name} is no variable; use spec or job, or write a text as \"'{name}'\"");
                return known.map(|(_, copies)| *copies).ok_or_else(advice);
            }
            Expr::Struct(it) => return Err(format!("{} is no type; write a map", it.type_name)),
            Expr::Select(select) => (vec![&select.operand], false),
            Expr::Call(call) => {
                self.check_call(call)?;
                (call.target.as_deref().into_iter().chain(&call.args).collect(), call.func_name == operators::ADD)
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

    fn check_call(&mut self, call: &CallExpr) -> Result<(), String> {
        let name = call.func_name.as_str();
        if name.starts_with(char::is_alphabetic) && !FUNCTIONS.split_whitespace().any(|known| known == name) {
            return Err(format!("{name} is no function that a rule can call"));
        }
        let mut compare = |field: &IdedExpr, other| {
            let is_presence_test = matches!(&field.expr, Expr::Select(select) if select.test);
            self.findings.comparisons.extend(path(field).filter(|_| !is_presence_test).zip(constant(other)));
        };
        match (name, &call.args[..]) {
            (operators::EQUALS | operators::NOT_EQUALS, [left, right]) => {
                compare(left, right);
                compare(right, left);
            }
            (operators::IN, [field, IdedExpr { expr: Expr::List(list), .. }]) => {
                list.elements.iter().for_each(|item| compare(field, item));
            }
            ("matches", [.., last]) if let Some(Value::String(pattern)) = constant(last) => {
                regex(&pattern).map_err(|cause| format!("has a bad pattern: {cause}"))?;
            }
            _ => {}
        }
        Ok(())
    }
}

/// `None` unless it is a variable, or a field of one by constant names.
fn path(mut tree: &IdedExpr) -> Option<Path> {
    let mut path = Path::new();
    loop {
        let (operand, name) = match &tree.expr {
            Expr::Ident(variable) => {
                return Some([variable.clone()].into_iter().chain(path.into_iter().rev()).collect());
            }
            Expr::Select(select) => (&*select.operand, select.field.clone()),
            Expr::Call(call) => match (call.func_name.as_str(), &call.args[..]) {
                (operators::OPT_SELECT | operators::INDEX | operators::OPT_INDEX, [operand, key]) => {
                    (operand, constant(key)?.as_str()?.to_owned())
                }
                _ => return None,
            },
            _ => return None,
        };
        path.push(name);
        tree = operand;
    }
}

/// A list stands for any list, since only its type matters.
fn constant(tree: &IdedExpr) -> Option<Value> {
    Some(match &tree.expr {
        Expr::Literal(LiteralValue::String(text)) => text.inner().into(),
        Expr::Literal(LiteralValue::Int(number)) => json!(number.inner()),
        Expr::Literal(LiteralValue::Boolean(truth)) => json!(truth.inner()),
        Expr::List(_) => json!([]),
        _ => return None,
    })
}
