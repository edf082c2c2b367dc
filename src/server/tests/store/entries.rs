//! Storing each attempt once, finding it again, and the rest of a batch.

use futures::TryStreamExt;
use hpcq_protocol::history::{
    Change, Entry, Item, NodeEvent, NodeStanding, Query, Site, Step, StepId, Submission, Viewer,
};
use hpcq_protocol::payload::Kind;
use hpcq_server::store::{self, SiteCache};
use hpcq_server::{Database, Error};
use serde_json::json;

use crate::databases::Postgresql;
use crate::fixtures::*;

crate::on_both!(
    an_entry_comes_back_as_it_was_and_the_first_of_its_key_stays,
    a_group_is_stored_only_for_the_tasks_that_have_no_entry,
    an_attempt_replaces_a_summary_of_just_its_task,
    an_imported_attempt_is_replaced_only_by_itself_with_more_steps,
    an_id_finds_a_job_or_one_task_even_within_a_group,
    filters_narrow_the_answer_whatever_the_time_that_a_job_waited,
    an_answer_of_many_pages_is_whole_and_in_order,
    others_see_a_job_without_its_private_part_or_not_at_all,
    no_text_and_no_number_holds_up_a_batch,
    only_its_owner_gets_a_request_and_a_script_as_it_was_submitted,
    a_node_has_its_events_without_repeats_until_the_site_drops_it,
);

async fn an_entry_comes_back_as_it_was_and_the_first_of_its_key_stays(database: Database) {
    let (first, second) = (job(1, "ann", 0, 10), Entry { attempt: 2, ..job(1, "ann", 20, 30) });

    assert_eq!(add(&database, [second.clone(), first.clone(), job(1, "ann", 0, 99)]).await, 2);
    assert_eq!(add(&database, [job(1, "ann", 0, 98)]).await, 0);

    assert_eq!(json!(find(&database, Query::default()).await), json!([first, second]));
    assert_eq!(usage(&database, 0, DAY, &[]).await[0].charge, 40_000);
}

async fn tasks(database: &Database, ids: &[u64]) -> Vec<String> {
    let found = find(database, Query { ids: ids.into(), ..Query::default() }).await;
    found.into_iter().map(|it| format!("{} {} {:?}", it.task_id, it.part.indexes.unwrap(), it.part.state)).collect()
}

async fn a_group_is_stored_only_for_the_tasks_that_have_no_entry(database: Database) {
    add(&database, [task(10), task(13)]).await;

    assert_eq!(add(&database, [summary("10-17"), summary("16-18"), summary("11-12")]).await, 2);
    assert_eq!(add(&database, [summary("10-18"), task(14)]).await, 0);

    let expected = ["100 10 Completed", "100 11-12,14-17 Cancelled", "103 13 Completed", "108 18 Cancelled"];
    assert_eq!(tasks(&database, &[]).await, expected);
}

async fn an_attempt_replaces_a_summary_of_just_its_task(database: Database) {
    let mut with_times = Entry { summary: true, ..task(11) };
    with_times.part.end = Some(at(5 * DAY));
    add(&database, [with_times]).await;

    add(&database, [summary("12"), task(12), task(11), summary("11")]).await;

    assert_eq!(tasks(&database, &[]).await, ["101 11 Completed", "102 12 Completed"]);
    let days = usage(&database, 0, 9 * DAY, &[hpcq_protocol::history::Dimension::Day]).await;
    assert_eq!(Vec::from_iter(days.iter().map(|day| (day.attempts, day.cpu_seconds))), [(2, 40)]);
}

async fn an_imported_attempt_is_replaced_only_by_itself_with_more_steps(database: Database) {
    let with_steps = |count: u32| {
        let step = |number| Step { id: StepId::Number(number), ..Step::default() };
        Entry { imported: true, steps: (0..count).map(step).collect(), ..job(1, "ann", 0, 10) }
    };

    let mut new = Vec::new();
    for count in [1, 3, 3, 2] {
        new.push(add(&database, [with_steps(count)]).await);
    }

    assert_eq!(new, [1, 1, 0, 0]);
    let found = find(&database, Query { steps: true, ..Query::default() }).await;
    assert_eq!(Vec::from_iter(found.iter().map(|entry| entry.steps.len())), [3]);
    assert_eq!(usage(&database, 0, DAY, &[]).await[0].charge, 20_000);
}

async fn an_id_finds_a_job_or_one_task_even_within_a_group(database: Database) {
    add(&database, [task(11), summary("12-19"), job(110, "bob", 0, 1)]).await;

    assert_eq!(tasks(&database, &[100, 101]).await, ["101 11 Completed", "100 12-19 Cancelled"]);
    assert_eq!(tasks(&database, &[101]).await, ["101 11 Completed"]);
    assert_eq!(tasks(&database, &[105]).await, ["105 15 Cancelled"]);
    assert!(tasks(&database, &[99, u64::MAX]).await.is_empty());
}

async fn filters_narrow_the_answer_whatever_the_time_that_a_job_waited(database: Database) {
    let mut other = job(4, "robert", 0, 10);
    (other.job.name, other.part.account, other.part.partition) = ("mesh".into(), Some("bio_lab".into()), None);
    add(&database, [job(1, "ann", 0, 10), job(2, "ann", HOUR, 400 * DAY), job(3, "ann", 3 * DAY, 4 * DAY), other])
        .await;
    let ask = async |query| ids(&database, serde_json::from_value(query).unwrap()).await;

    assert_eq!(ask(json!({"since": at(10), "until": at(0)})).await, [1, 4]);
    assert_eq!(ask(json!({"since": at(11), "until": at(DAY)})).await, [2]);
    assert_eq!(ask(json!({"since": at(4 * DAY), "users": ["ann"]})).await, [2, 3]);
    for users in [["robert"], ["ns-robert"], ["1006"]] {
        assert_eq!(ask(json!({"users": users})).await, [4]);
    }
    assert_eq!(ask(json!({"accounts": ["Bio-Lab"]})).await, [4]);
    assert_eq!(ask(json!({"partitions": ["big-mem"]})).await, [1, 2, 3]);
    assert_eq!(ask(json!({"names": ["mesh"]})).await, [4]);
    assert!(ask(json!({"users": ["nobody"]})).await.is_empty());
}

async fn an_answer_of_many_pages_is_whole_and_in_order(database: Database) {
    // Later ids end first, and the first and the last are outside the question.
    add(&database, (0..=20_101).rev().map(|id| job(id, if id == 0 { "bob" } else { "ann" }, 0, 20_101 - id as i64)))
        .await;

    let found = ids(&database, Query { since: Some(at(1)), users: vec!["ann".into()], ..Query::default() }).await;

    assert!(found.into_iter().eq(1..=20_100));
}

async fn others_see_a_job_without_its_private_part_or_not_at_all(database: Database) {
    add(&database, [job(1, "ann", 0, 10)]).await;

    for query in [Query::default(), Query { ids: vec![1], ..Query::default() }] {
        let sees =
            async |viewer| find_as(&database, viewer, query.clone()).await.pop().map(|it| it.job.private.is_some());

        assert_eq!(sees(user("ann", true)).await, Some(true));
        assert_eq!(sees(user("bob", false)).await, Some(false));
        assert_eq!(sees(user("meg", true)).await, Some(false));
        assert_eq!(sees(user("bob", true)).await, None);
        assert_eq!(sees(user("stranger", false)).await, None);
    }
}

async fn no_text_and_no_number_holds_up_a_batch(database: Database) {
    let text = format!("a\0'?\u{10ff80}{}", String::from_utf8_lossy(&noise(9000)));
    let mut odd = job(u64::MAX, &text, 0, 10);
    (odd.job.name, odd.job.object_uid, odd.part.account, odd.part.indexes) =
        (text.clone(), text.clone(), Some(text.clone()), Some(text.clone()));
    (odd.charge, odd.part.start, odd.part.end) = (u64::MAX, Some(jiff::Timestamp::MIN), Some(jiff::Timestamp::MAX));
    odd.part.allocated.as_mut().unwrap().cpus = u64::MAX;
    let mut batch = items([odd.clone(), Entry { attempt: u32::MAX, ..odd }, Entry::default()]);
    batch.push(Item::Node(NodeEvent { node: text.clone(), reason: Some(text.clone()), ..NodeEvent::default() }));
    batch.push(Item::Change(Change { job_uid: text.clone(), ..Change::default() }));

    assert_eq!(store::store_items(&database, batch).await.unwrap(), 3);

    assert_eq!(find(&database, Query { names: vec![text], ..Query::default() }).await.len(), 2);
    assert!(find(&database, Query { users: vec!["\0?'".into()], ..Query::default() }).await.is_empty());
}

pub fn submission(id: u64, spec: serde_json::Value, script_pieces: Vec<String>) -> Item {
    Item::Submission(
        Submission { job_id: id, job_uid: format!("uid-{id}"), namespace: "ns-ann".into(), spec, script_pieces }.into(),
    )
}

/// Stores the script as Ann's, and gives the names of its pieces.
pub async fn store_script(database: &Database, script: &[u8]) -> Vec<String> {
    let pieces = Kind::Script.pack(script, "salt");
    for piece in &pieces {
        store::store_piece(database, "ns-ann", &piece.name, piece.data.clone()).await.unwrap();
    }
    pieces.into_iter().map(|piece| piece.name).collect()
}

async fn only_its_owner_gets_a_request_and_a_script_as_it_was_submitted(database: Database) {
    let (inline, long) = (b"echo caf\xe9\0", noise(1_100_000));
    let change = || {
        Item::Change(Change {
            job_id: 1,
            job_uid: "uid-1".into(),
            namespace: "ns-ann".into(),
            generation: 2,
            ..Change::default()
        })
    };
    let spec = json!({"script": hpcq_types::bytes::to_text(inline)});
    let pieces = store_script(&database, &long).await;
    assert_eq!(pieces.len(), 2);
    let batch = vec![
        submission(1, json!({}), vec![]),
        submission(1, spec, vec![]),
        change(),
        change(),
        submission(2, json!({}), pieces),
    ];
    store::store_items(&database, batch).await.unwrap();
    let (ann, meg) = (user("ann", false), user("meg", false));

    assert_eq!(store::script(&database, &ann, 1, "uid-1").await.unwrap(), inline);
    assert!(store::script(&database, &Viewer::administrator(), 2, "uid-2").await.unwrap() == long);
    assert_eq!(store::request(&database, &ann, 1, "uid-1").await.unwrap().changes.len(), 1);
    assert!(matches!(store::script(&database, &meg, 1, "uid-1").await, Err(Error::Missing(_))));
    assert!(matches!(store::request(&database, &meg, 1, "uid-1").await, Err(Error::Missing(_))));
}

pub fn event(node: &str, time: i64, standing: NodeStanding) -> Item {
    Item::Node(NodeEvent { node: node.into(), at: at(time), standing, ..NodeEvent::default() })
}

pub async fn events(database: &Database, since: i64, until: i64) -> Vec<String> {
    let events = store::node_events(database.clone(), at(since), at(until)).try_concat().await.unwrap();
    events.iter().map(|it| format!("{} {} {:?}", it.node, it.at.as_second() - at(0).as_second(), it.standing)).collect()
}

async fn a_node_has_its_events_without_repeats_until_the_site_drops_it(database: Database) {
    use NodeStanding::{Down, Up};
    let site = |time, node: &str| Item::Site(Site { at: at(time), nodes: [node.into()].into(), ..Site::default() });
    let batch = [
        event("a", 1, Up),
        event("a", 2, Down),
        event("a", 3, Down),
        event("a", 5, Up),
        event("b", 1, Up),
        site(7, "a"),
    ];
    for _ in 0..2 {
        store::store_items(&database, batch.to_vec()).await.unwrap();
    }
    store::store_items(&database, vec![site(6, "b")]).await.unwrap();

    assert_eq!(events(&database, 4, 9).await, ["a 2 Down", "a 5 Up", "b 1 Up", "b 7 Removed"]);
    assert_eq!(events(&database, 0, 1).await, ["a 1 Up", "b 1 Up"]);
    assert_eq!(SiteCache::default().current(&database).await.unwrap().at, at(7));
}

#[tokio::test]
async fn replicas_that_start_and_store_the_same_batches_at_once_count_each_entry_once() {
    let server = Postgresql::shared();
    let url = server.new_url();
    let replica = async || {
        let (database, mut stored) = (Database::postgresql(&url).unwrap(), 0);
        database.migrate().await.unwrap();
        for batch in 0..10 {
            stored += add(&database, (0..20).map(|id| job(batch * 20 + id, "ann", 0, 1))).await;
        }
        stored
    };

    let stored = futures::future::join_all([replica(), replica(), replica()]).await;

    assert_eq!(stored.iter().sum::<u64>(), 200);
    assert_eq!(usage(&Database::postgresql(&url).unwrap(), 0, DAY, &[]).await[0].charge, 200 * 2000);
}
