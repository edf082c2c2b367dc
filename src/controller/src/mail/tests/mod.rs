mod delivery;
mod occasions;

use hpcq_api::Settings;
use hpcq_api::mail::MailSettings;
use hpcq_sched::testing::{Site, core_hours};
use hpcq_types::{Budget, Cost, Instant, Usage};

use super::*;

fn site_mail(more: &str) -> MailSettings {
    Settings::from_yaml(&format!("mail: {{host: smtp.example.org, from: hpc@example.org, {more}}}")).unwrap().mail
}

/// For the user `user-a`. Also returns whether the job is told of a problem.
fn addressed(settings: &str, annotated: Option<&str>, asked: Option<&str>) -> (String, bool) {
    let settings = site_mail(settings);
    let own = own_address(&settings, "user-a", annotated);
    let chosen = Recipients::choose(&settings, "user-a", own.as_deref(), asked);
    (chosen.to.join(" "), chosen.problem.is_some())
}

#[test]
fn mail_goes_to_the_jobs_choice_then_the_namespaces_then_the_login() {
    let (site, home) = ("domain: example.org", Some("a@example.net"));

    assert_eq!(addressed(site, home, Some("user-b,c@example.org")), ("user-b@example.org c@example.org".into(), false));
    assert_eq!(addressed(site, home, None), ("a@example.net".into(), false));
    assert_eq!(addressed(site, home, Some("user-a,A@example.net")), ("a@example.net".into(), false));
    assert_eq!(addressed(site, None, None), ("user-a@example.org".into(), false));
    assert_eq!(addressed("", None, None), (String::new(), true));
}

#[test]
fn mail_for_a_stranger_goes_to_the_owner_unless_the_domain_is_allowed() {
    let stranger = Some("someone@example.com");

    assert_eq!(addressed("domain: example.org", None, stranger), ("user-a@example.org".into(), true));
    assert_eq!(addressed("", None, stranger), (String::new(), true));
    assert_eq!(addressed("allowedDomains: [example.com]", None, stranger), ("someone@example.com".into(), false));
    assert_eq!(addressed("allowedDomains: ['*']", None, stranger), ("someone@example.com".into(), false));
}

#[test]
fn one_users_allowance_runs_out_for_an_hour_and_costs_others_nothing() {
    let mut allowances = Allowances::default();
    let mut take = |user: &str, at| allowances.take(&user.into(), 2, Instant(at));

    assert_eq!([take("user-a", 0), take("user-a", 1), take("user-a", 3599)], [Some(1), Some(0), None]);
    assert_eq!([take("user-b", 3599), take("user-a", 3600)], [Some(1), Some(1)]);
}

#[test]
fn gpu_hours_have_thresholds_of_their_own() {
    let (mut site, mut watch) = (Site::with_nodes(1), BudgetWatch::default());
    site.account("chem").budget = Some(Budget { gpu_total: Some(core_hours(10)), ..Budget::default() });
    assert!(watch.look(&site.snapshot, &[80]).is_empty());
    let (now, cost) = (site.now(), Cost { cores: core_hours(500), gpus: core_hours(9) });
    site.snapshot.usage.entry("chem".into()).or_default().under(&[]).charged.add_on(now, cost.into());

    let notices = watch.look(&site.snapshot, &[80]);

    let [(_, notice)] = &notices[..] else { panic!("one mail was expected") };
    assert_eq!(notice.subject, "Account=chem Used 80% of its GPU budget");
    assert!(notice.body.contains("1.00 GPU-hours"), "{}", notice.body);
}

#[test]
fn a_budget_threshold_is_told_once_whoever_leads_and_again_after_a_top_up() {
    let (mut site, mut leader) = (Site::with_nodes(1), BudgetWatch::default());
    let mut look = |watch: &mut BudgetWatch, consumed, total| {
        site.account("chem").budget = Some(Budget { total: Some(core_hours(total)), ..Budget::default() });
        let mut usage = Usage { consumed: core_hours(consumed), ..Usage::default() };
        usage.fill_in_days(None, &[]);
        site.snapshot.usage.insert("chem".into(), usage);
        let notices = watch.look(&site.snapshot, &[80, 95, 100]);
        notices.into_iter().map(|(_, notice)| notice.subject).collect::<String>()
    };

    assert_eq!(look(&mut leader, 79, 100), "");
    assert_eq!(look(&mut leader, 80, 100), "Account=chem Used 80% of its budget");
    assert_eq!(look(&mut leader, 81, 100), "");
    let mut successor = BudgetWatch::default();
    assert_eq!(look(&mut successor, 81, 100), "");
    assert_eq!(look(&mut successor, 103, 100), "Account=chem Used 100% of its budget");
    assert_eq!(look(&mut successor, 103, 200), "");
    assert_eq!(look(&mut successor, 160, 200), "Account=chem Used 80% of its budget");
}
