//! PMI-1, in which a request and its answer are each a line of `name=value` fields.

use super::messages::NameAction;
use super::node::Stage;
use super::store::{Scope, Store, TOO_MUCH};
use super::world::MAX_VALUE_BYTES;

/// None if the request gets no answer.
pub async fn answer(store: &Store, rank: u32, line: &str) -> Option<String> {
    let node = &store.node;
    // A request to spawn has many lines, of which this is the last.
    if line == "endcmd" {
        return Some("cmd=spawn_result rc=-1 msg=not_supported_use_mpirun\n".into());
    }
    // The value comes last, and may hold spaces.
    let (fields, value) = line.split_once(" value=").unwrap_or((line, ""));
    let field = |name: &str| fields.split(' ').find_map(|field| field.strip_prefix(name)).unwrap_or_default();
    let name = async |reply: &str, action| match store.name(field("service="), action).await {
        Some(port) if reply == "lookup" => format!("lookup_result rc=0 info=ok port={port}"),
        Some(_) => format!("{reply}_result rc=0 info=ok"),
        None => format!("{reply}_result rc=1 msg=failed"),
    };
    let text = match fields.strip_prefix("cmd=")?.split(' ').next()? {
        // A client of PMI-2 begins with this line too.
        "init" => {
            node.set_stage(rank, Stage::InPmi);
            match field("pmi_version=") {
                "1" => "response_to_init rc=0 pmi_version=1 pmi_subversion=1".into(),
                "2" => "response_to_init rc=0 pmi_version=2 pmi_subversion=0".into(),
                _ => "response_to_init rc=-1 pmi_version=2 pmi_subversion=0".into(),
            }
        }
        "get_maxes" => format!("maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max={MAX_VALUE_BYTES}"),
        "get_appnum" => "appnum rc=0 appnum=0".into(),
        "get_universe_size" => format!("universe_size rc=0 size={}", node.world.size),
        "get_my_kvsname" => format!("my_kvsname rc=0 kvsname={}", node.step_id),
        "put" => match store.put(Scope::Step, field("key="), value) {
            true => "put_result rc=0".into(),
            false => format!("put_result rc=-1 msg={TOO_MUCH}"),
        },
        "get" => match store.get(Scope::Step, field("key=")) {
            Some(value) => format!("get_result rc=0 value={value}"),
            None => "get_result rc=-1 msg=no_such_key".into(),
        },
        "barrier_in" => {
            store.barrier().await;
            "barrier_out rc=0".into()
        }
        "publish_name" => name("publish", NameAction::Publish { port: field("port=").into() }).await,
        "unpublish_name" => name("unpublish", NameAction::Unpublish).await,
        "lookup_name" => name("lookup", NameAction::Lookup).await,
        // The task waits quietly to be killed.
        "abort" => {
            node.abort(rank, field("exitcode=").parse().unwrap_or(1));
            return None;
        }
        "finalize" => {
            node.set_stage(rank, Stage::Finalized);
            "finalize_ack rc=0".into()
        }
        other => format!("{other}_result rc=-1 msg=not_supported"),
    };
    Some(format!("cmd={text}\n"))
}
