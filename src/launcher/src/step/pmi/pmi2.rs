//! PMI-2, in which a message is its length and then fields of the form `name=value;`.

use super::messages::NameAction;
use super::node::Stage;
use super::store::{MAPPING_KEY, Scope, Store, TOO_MUCH};

/// The length is in decimal, padded with spaces.
pub const LENGTH_BYTES: usize = 6;

type Fields = Vec<(&'static str, String)>;

struct Request(Vec<(String, String)>);

impl Request {
    /// A semicolon within a field is doubled.
    fn parse(text: &str) -> Self {
        let text = text.replace(";;", "\0");
        let fields = text.split(';').filter_map(|field| field.split_once('='));
        Self(fields.map(|(name, value)| (name.into(), value.replace('\0', ";"))).collect())
    }

    fn field(&self, name: &str) -> &str {
        self.0.iter().find(|(own, _)| own == name).map_or("", |(_, value)| value)
    }

    fn is(&self, name: &str) -> bool {
        self.field(name).eq_ignore_ascii_case("true")
    }
}

/// `text` is without its length. None if the request gets no answer.
pub async fn answer(store: &Store, rank: u32, text: &str) -> Option<String> {
    let request = Request::parse(text);
    let command = request.field("cmd");
    if command == "abort" {
        if request.is("isworld") {
            store.node.abort(rank, request.field("exitcode").parse().unwrap_or(1));
        }
        return None;
    }
    let mut fields = vec![("cmd", format!("{command}-response"))];
    // A client with threads matches answers by this.
    fields.extend(Some(("thrid", request.field("thrid").into())).filter(|(_, id): &(_, String)| !id.is_empty()));
    match serve(store, rank, &request).await {
        Ok(results) => fields.extend([("rc", "0".into())].into_iter().chain(results)),
        Err(cause) => fields.extend([("rc", "1".into()), ("errmsg", cause.into())]),
    }
    let text = String::from_iter(fields.iter().map(|(name, value)| format!("{name}={};", value.replace(';', ";;"))));
    Some(format!("{:<LENGTH_BYTES$}{text}", text.len()))
}

async fn serve(store: &Store, rank: u32, request: &Request) -> Result<Fields, &'static str> {
    let (node, key) = (&store.node, request.field("key"));
    let put = |scope| store.put(scope, key, request.field("value")).then(Vec::new).ok_or(TOO_MUCH);
    let name = async |action| store.name(request.field("name"), action).await;
    Ok(match request.field("cmd") {
        "fullinit" => vec![
            ("pmi-version", "2".into()),
            ("pmi-subversion", "0".into()),
            ("rank", rank.to_string()),
            ("size", node.world.size.to_string()),
            ("appnum", "0".into()),
            ("debugged", "FALSE".into()),
            ("pmiverbose", "FALSE".into()),
        ],
        "job-getid" => vec![("jobid", node.step_id.clone())],
        "kvs-put" => put(Scope::Step)?,
        "kvs-get" => found(store.get(Scope::Step, key)),
        "kvs-fence" => {
            store.barrier().await;
            Vec::new()
        }
        "info-putnodeattr" => put(Scope::Node)?,
        "info-getnodeattr" => {
            if request.is("wait") {
                store.await_node_value(key).await;
            }
            found(store.get(Scope::Node, key))
        }
        "info-getjobattr" => found(match key {
            MAPPING_KEY => node.world.process_mapping(),
            "universeSize" => Some(node.world.size.to_string()),
            _ => None,
        }),
        "ring" => ring(store, rank, request).await.ok_or(TOO_MUCH)?,
        "name-publish" => {
            let action = NameAction::Publish { port: request.field("port").into() };
            name(action).await.map(|_| Vec::new()).ok_or("too_many_names")?
        }
        "name-unpublish" => name(NameAction::Unpublish).await.map(|_| Vec::new()).ok_or("no_such_name")?,
        // Slurm's client reads `value`, and MPICH's `port`.
        "name-lookup" => {
            let port = name(NameAction::Lookup).await.ok_or("no_such_name")?;
            [found(Some(port.clone())), vec![("port", port)]].concat()
        }
        "finalize" => {
            node.set_stage(rank, Stage::Finalized);
            Vec::new()
        }
        _ => return Err("not_supported_use_mpirun"),
    })
}

fn found(value: Option<String>) -> Fields {
    match value {
        Some(value) => vec![("found", "TRUE".into()), ("value", value)],
        None => vec![("found", "FALSE".into())],
    }
}

/// Slurm's `PMIX_Ring`, by which each task learns its place in a ring and its two neighbours' values.
async fn ring(store: &Store, rank: u32, request: &Request) -> Option<Fields> {
    let (size, key) = (store.node.world.size, |side, rank| format!("ring {side} {rank}"));
    let has_room =
        ["ring-left", "ring-right"].map(|side| store.put(Scope::Step, &key(side, rank), request.field(side)));
    store.barrier().await;
    let left = store.get(Scope::Step, &key("ring-right", (rank + size - 1) % size));
    let right = store.get(Scope::Step, &key("ring-left", (rank + 1) % size));
    // Otherwise a neighbour's value for its next ring could replace this one before it is read.
    store.barrier().await;
    (has_room == [true; 2]).then_some(vec![
        ("ring-count", rank.to_string()),
        ("ring-left", left?),
        ("ring-right", right?),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_doubled_semicolon_belongs_to_its_value() {
        let request = Request::parse("cmd=kvs-put;key=;value=a;;b=c;;;last=1;");
        assert_eq!(["key", "value", "last", "none"].map(|name| request.field(name)), ["", "a;b=c;", "1", ""]);
    }
}
