use std::collections::BTreeSet;

use hpcq_types::constraint::Constraint;
use hpcq_types::dependency::Dependency;
use hpcq_types::signal::Warning;
use hpcq_types::{IndexSet, array, counts, hostlist, time};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const LABEL: &str = "(n|g-)?[019]{1,3}|n[09]{17,21}|[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?";
const HOST_LIST: &str = r"n(\[[01]{1,2}(-[12][0-2]?)?(,[0-2])?\]){0,2}(,n[0-2]{1,2}){0,2}";
const TERM: &str =
    "singleton|after:[0-9]{1,9}\\+[0-9]{1,4}|after(any|ok|notok|corr)(:([0-9]{1,9}(_[0-9])?|[a-z]{1,5})){1,3}";
const NOISE: &str = "([-:,%@_+?&|()\\[\\]* dhmsx]|[0-9]{1,2}|[0-9]{18,21}|after|afterok|B|USR1|é|\\PC){0,12}";

fn stepped_indexes() -> impl Strategy<Value = BTreeSet<u32>> {
    let indexes = |(first, count, step): (u32, usize, usize)| (first..).step_by(step).take(count);
    vec((0..40_u32, 0..12_usize, 1..4_usize), 0..4).prop_map(move |runs| runs.into_iter().flat_map(indexes).collect())
}

fn constraint() -> impl Strategy<Value = Constraint> {
    "[a-d]".prop_map(Constraint::Feature).prop_recursive(4, 24, 3, |inner| {
        prop_oneof![vec(inner.clone(), 2..4).prop_map(Constraint::All), vec(inner, 2..4).prop_map(Constraint::Any)]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn index_sets_agree_with_plain_sets(left in stepped_indexes(), right in stepped_indexes(), index in 0..80_u32) {
        let [one, other] = [&left, &right].map(|set| set.iter().copied().collect::<IndexSet>());
        let same = |set: IndexSet, plain: BTreeSet<u32>| set == plain.iter().copied().collect() && set.iter().eq(plain);
        prop_assert!(same(&one | &other, &left | &right));
        prop_assert!(same(&one & &other, &left & &right));
        prop_assert!(same(&one - &other, &left - &right));
        prop_assert_eq!((one.is_disjoint(&other), one.is_subset(&other)), (left.is_disjoint(&right), left.is_subset(&right)));
        prop_assert_eq!((one.len(), one.contains(index)), (left.len() as u64, left.contains(&index)));
        let (mut more, mut fewer, single) = (one.clone(), one.clone(), BTreeSet::from([index]));
        prop_assert_ne!(more.insert(index), fewer.remove(index));
        prop_assert!(same(more, &left | &single) && same(fewer, &left - &single));
        prop_assert_eq!(one.count_below(index), left.range(..index).count() as u64);
    }

    #[test]
    fn a_host_list_contains_the_names_that_it_expands_to(list in HOST_LIST, other in "n[0-2]{1,4}") {
        let Ok(hosts) = hostlist::HostList::parse(&list) else { return Ok(()) };
        let names: Vec<_> = hosts.names().collect();
        prop_assert!(names.iter().all(|name| hosts.contains(name)));
        prop_assert_eq!(hosts.contains(&other), names.contains(&other));
        prop_assert_eq!(hostlist::expand(&hosts.to_string()), Ok(names));
    }

    #[test]
    fn a_printed_time_reads_back(seconds in prop_oneof![0..200_000_u64, 0..=time::MAX_SECONDS]) {
        prop_assert_eq!(time::parse_span(&time::format(seconds)), Ok(seconds));
    }

    #[test]
    fn compressed_names_expand_to_the_same(names in vec(LABEL, 0..12)) {
        prop_assert_eq!(hostlist::expand(&hostlist::compress(&names)), Ok(names));
    }

    #[test]
    fn printed_indexes_read_back(indexes in vec(prop_oneof![9 => 0..40_u32, 1 => 0..=array::MAX_INDEX], 0..30)) {
        let indexes = IndexSet::from_iter(indexes);
        prop_assert_eq!(array::parse_indexes(&array::format_indexes(&indexes)), Ok(indexes));
    }

    #[test]
    fn compressed_counts_expand_to_the_same(list in vec(0..3_u32, 0..20)) {
        prop_assert_eq!(counts::expand(&counts::compress(&list)), Ok(list));
    }

    #[test]
    fn a_printed_dependency_reads_back(terms in vec(TERM, 1..4), separator in "[,?]") {
        let dependency: Dependency = terms.join(&separator).parse()?;
        prop_assert_eq!(dependency.to_string().parse(), Ok(dependency));
    }

    #[test]
    fn a_printed_constraint_matches_the_same_nodes(original in constraint(), features in "[a-d]{0,4}") {
        let read: Constraint = original.to_string().parse()?;
        let has_feature = |name: &str| features.contains(name);
        prop_assert_eq!(read.matches(&has_feature), original.matches(&has_feature));
    }

    #[test]
    fn any_text_is_read_or_refused_in_one_line(text in NOISE) {
        let messages = [
            time::parse(&text).err().map(|error| error.to_string()),
            hostlist::expand(&text).err().map(|error| error.to_string()),
            array::parse(&text).err().map(|error| error.to_string()),
            counts::expand(&text).err().map(|error| error.to_string()),
            text.parse::<Dependency>().err().map(|error| error.to_string()),
            text.parse::<Constraint>().err().map(|error| error.to_string()),
            text.parse::<Warning>().err().map(|error| error.to_string()),
        ];
        prop_assert!(messages.iter().flatten().all(|message| message.lines().count() == 1));
    }
}

#[test]
fn a_stepped_array_is_kept_as_one_item_while_its_tasks_start() {
    let mut tasks = array::parse("0-199998:2").unwrap().indexes;
    assert_eq!((tasks.len(), tasks.items()), (100_000, 1));

    tasks.remove(0);

    assert_eq!((tasks.to_string().as_str(), tasks.items()), ("2-199998:2", 1));
}
