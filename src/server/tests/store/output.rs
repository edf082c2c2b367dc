//! Pods' logs: their gaps, caps, quotas and ends.

use hpcq_api::OutputSettings;
use hpcq_protocol::history::{Entry, Viewer};
use hpcq_server::store::{output, unchecked};
use hpcq_server::{Database, Error};
use hpcq_types::Seconds;
use jiff::{SignedDuration, Timestamp};

use crate::fixtures::*;

crate::on_both!(
    a_log_comes_back_whole_however_its_posts_overlap,
    what_never_came_has_a_line_of_its_own,
    past_the_cap_the_start_and_the_end_of_each_pod_stay,
    tiny_posts_take_bounded_room,
    a_quota_removes_the_oldest_outputs_of_the_user_who_has_most,
    a_log_that_is_also_in_a_file_makes_room_before_an_older_one_that_is_not,
    only_its_owner_reads_or_writes_a_log,
    a_log_is_complete_once_all_of_it_has_come_or_none_will,
    an_ended_attempt_is_checked_until_its_logs_are_complete,
);

/// Smaller than the settings file allows, so that the tests are quick.
const SMALL: OutputSettings =
    OutputSettings { keep_for: Seconds(0), bytes_per_job: 64 << 10, bytes_per_user: 128 << 10, bytes: 192 << 10 };

fn numbers(count: u32) -> String {
    (0..count).map(|number| format!("{number}\n")).collect()
}

async fn a_log_comes_back_whole_however_its_posts_overlap(database: Database) {
    let (pod, bytes) = (pod(1, "ann", 0), noise(700_000));
    for (from, to) in [(0, 1), (0, 9), (9, 40_000), (5, 20), (30_000, 700_000), (700_000, 700_000)] {
        print(&database, &pod, from as u64, &bytes[from..to]).await;
    }

    assert!(log_from(&database, &pod, 0, None).await == bytes);
    assert!(log_from(&database, &pod, 39_000, Some(500_000)).await == bytes[39_000..500_000]);
    assert!(log_from(&database, &pod, 700_000, Some(u64::MAX)).await.is_empty());
}

async fn what_never_came_has_a_line_of_its_own(database: Database) {
    let pod = pod(1, "ann", 0);
    print(&database, &pod, 0, b"one\ntw").await;
    print(&database, &pod, 100, b"nine\n").await;

    let rest = "\nhpcq: [94 bytes of output are not kept: they did not reach the history]\nnine\n";
    assert_eq!(log(&database, &pod).await, format!("one\ntw{rest}"));
    assert_eq!(log_from(&database, &pod, 6, None).await, rest.as_bytes());
    let too_far = output::append(&database, &settings("{}").output, &pod, u64::MAX, b"x", false).await;
    assert!(matches!(too_far, Err(Error::Invalid(_))));
}

async fn past_the_cap_the_start_and_the_end_of_each_pod_stay(database: Database) {
    let (pods, text, settings) = ([pod(1, "ann", 0), pod(1, "ann", 1)], numbers(30_000), SMALL);
    for (place, bytes) in text.as_bytes().chunks(5000).enumerate() {
        for pod in &pods {
            output::append(&database, &settings, pod, 5000 * place as u64, bytes, false).await.unwrap();
        }
    }

    let mut kept = 0;
    for pod in &pods {
        let log = log(&database, pod).await;
        let (start, rest) = log.split_once("\nhpcq: [").unwrap();
        let (missing, end) = rest
            .split_once(" bytes of output are not kept: the job printed more than the history keeps of one job]\n")
            .unwrap();
        assert!(start.len() > 10_000 && text.starts_with(start) && end.len() > 10_000 && text.ends_with(end));
        kept += text.len() - missing.parse::<usize>().unwrap();
    }
    assert!((60_000..=65_536).contains(&kept), "{kept}");
}

async fn tiny_posts_take_bounded_room(database: Database) {
    let settings = SMALL;
    for offset in 0..200 {
        output::append(&database, &settings, &pod(1, "ann", 0), offset, b"x", false).await.unwrap();
    }
    assert!(output::size(&database).await.unwrap() < 300);

    for offset in 0..200 {
        output::append(&database, &settings, &pod(2, "ann", 0), 2 * offset, b"x", false).await.unwrap();
    }
    assert!(output::size(&database).await.unwrap() < 20 * 300);
}

async fn a_quota_removes_the_oldest_outputs_of_the_user_who_has_most(database: Database) {
    let (settings, bytes) = (SMALL, noise(50_000));
    let pods = [pod(1, "bob", 0), pod(2, "ann", 0), pod(3, "ann", 0), pod(4, "ann", 0), pod(5, "meg", 0)];
    for pod in &pods {
        output::append(&database, &settings, pod, 0, &bytes, false).await.unwrap();
    }

    let line = |cause| format!("hpcq: [50000 bytes of output are not kept: {cause}]\n");
    assert_eq!(log(&database, &pods[1]).await, line("the owner's newer output filled their quota"));
    assert_eq!(log(&database, &pods[2]).await, line("the room for all users' output was full"));
    for place in [0, 3, 4] {
        assert!(log_from(&database, &pods[place], 0, None).await == bytes);
    }
    assert!((150_000..192 << 10).contains(&output::size(&database).await.unwrap()));
}

async fn a_log_that_is_also_in_a_file_makes_room_before_an_older_one_that_is_not(database: Database) {
    let (pods, bytes) = ([1, 2, 3].map(|id| pod(id, "ann", 0)), noise(50_000));
    for (pod, has_file) in pods.iter().zip([false, true, false]) {
        output::append(&database, &SMALL, pod, 0, &bytes, has_file).await.unwrap();
    }

    assert!(log_from(&database, &pods[0], 0, None).await == bytes);
    assert!(log(&database, &pods[1]).await.contains("not kept"));
}

async fn only_its_owner_reads_or_writes_a_log(database: Database) {
    let own = pod(1, "ann", 0);
    print(&database, &own, 0, b"secret").await;

    assert_eq!(output::list(&database, &user("ann", true), 1, "uid-1", 0).await.unwrap()[0].bytes, 6);
    assert!(output::list(&database, &user("meg", false), 1, "uid-1", 0).await.unwrap().is_empty());
    assert!(matches!(
        output::read(database.clone(), user("meg", false), own.key, 0, None).await,
        Err(Error::Missing(_))
    ));
    let forged = output::append(&database, &settings("{}").output, &pod(1, "bob", 0), 6, b"x", false).await;
    assert!(matches!(forged, Err(Error::NotOwner)));
}

async fn a_log_is_complete_once_all_of_it_has_come_or_none_will(database: Database) {
    let (pods, settings) = ([0, 1, 2].map(|rank| pod(1, "ann", rank)), settings("{}").output);
    let are_complete = async || {
        let outputs = output::list(&database, &Viewer::administrator(), 1, "uid-1", 0).await.unwrap();
        Vec::from_iter(outputs.iter().map(|output| output.complete))
    };
    for pod in &pods {
        print(&database, pod, 0, b"on").await;
    }
    output::finish(&database, &pods[0], 4).await.unwrap();
    output::finish(&database, &pods[1], 4).await.unwrap();
    print(&database, &pods[0], 2, b"e\n").await;
    assert_eq!(are_complete().await, [true, false, false]);

    for pod in &pods {
        output::give_up(&database, &settings, pod).await.unwrap();
        print(&database, pod, 500, b"late").await;
    }

    assert_eq!(are_complete().await, [true; 3]);
    assert_eq!(log(&database, &pods[0]).await, "one\n");
    assert_eq!(
        log(&database, &pods[1]).await,
        "on\nhpcq: [2 bytes of output are not kept: they did not reach the history]\n"
    );
    assert!(log(&database, &pods[2]).await.starts_with("on\nhpcq: [any further output is not kept: "));
}

async fn an_ended_attempt_is_checked_until_its_logs_are_complete(database: Database) {
    let mut wide = job(1, "ann", 0, 10);
    wide.part.allocated.as_mut().unwrap().nodes = 3;
    output::finish(&database, &pod(1, "ann", 1), 0).await.unwrap();
    print(&database, &pod(1, "ann", 2), 0, b"x").await;
    add(&database, [wide, summary("10"), Entry { imported: true, ..job(2, "ann", 0, 10) }]).await;
    let after = |hours| Timestamp::now() + SignedDuration::from_hours(hours);

    let [first] = &unchecked::take(&database, after(0)).await.unwrap()[..] else { panic!() };
    assert_eq!((&first.ranks[..], first.tries), (&[0, 2][..], 0));
    assert!(unchecked::take(&database, after(0)).await.unwrap().is_empty());
    assert_eq!(unchecked::take(&database, after(1)).await.unwrap()[0].tries, 1);
    unchecked::done(&database, &[first.number]).await.unwrap();
    assert!(unchecked::take(&database, after(2)).await.unwrap().is_empty());

    assert!(unchecked::take_quiet(&database, after(0)).await.unwrap().is_empty());
    assert_eq!(unchecked::take_quiet(&database, after(2)).await.unwrap()[0].name, "solve-1-1-2");
    assert!(unchecked::take_quiet(&database, after(2)).await.unwrap().is_empty());
}
