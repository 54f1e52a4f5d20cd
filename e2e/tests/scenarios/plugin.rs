//! `kubectl rayfleet`, run through the real kubectl.

use std::process::Command;

use e2e::checkout;
use e2e::prelude::*;

#[track_caller]
fn run(s: &Scenario, line: &str) -> String {
    let printed = s.kubectl().plugin(&line.split(' ').collect::<Vec<_>>(), "");
    assert!(printed.succeeded && !printed.stdout.contains('\x1b'), "{printed:?}");
    printed.stdout
}

#[track_caller]
fn refused(s: &Scenario, line: &str, why: &str) -> String {
    let printed = s.kubectl().plugin(&line.split(' ').collect::<Vec<_>>(), "");
    assert!(!printed.succeeded && printed.stderr.contains(why), "{printed:?}");
    printed.stdout
}

fn running() -> (Scenario, Value) {
    let s = Scenario::start();
    let fleet = manifest::fleet("llm", 1);
    s.apply(&fleet.with("/metadata/annotations/kubernetes.io~1change-cause", "the first"));
    run(&s, "status rayclusterfleet/llm --watch --timeout 80s");
    (s, fleet)
}

#[test]
fn status_gives_the_cause_at_each_level_and_fails_with_the_rollout() {
    let (s, fleet) = running();
    s.kubelet().rule(Pods::workers().image(V2), Behaviour::Unschedulable("no\x1b[2J room".into()));
    s.apply(&manifest::with_image(&fleet, V2));
    s.until_condition(FLEET, "llm", "ClustersReady", "False Unschedulable");
    s.settle();
    let tree: Value = serde_json::from_str(&run(&s, "status llm -o json")).unwrap();
    let (new, old) = (&tree["children"][0], &tree["children"][1]);
    assert_eq!(
        [&new["revision"], &new["ready"], &old["revision"], &old["ready"]],
        [&json!(2), &json!(false), &json!(1), &json!(true)]
    );
    let pods = new.items("/children/0/children");
    assert_eq!(
        [&tree, &new["children"][0], &pods[0], &pods[1]].map(|node| node.text("/reason")),
        ["Unschedulable", "Unschedulable", "", "Unschedulable"]
    );

    s.set(FLEET, "llm", "/spec/progressDeadlineSeconds", 1);
    let text = refused(&s, "status llm -w", "the rollout is stalled");
    assert!(text.contains(&format!("└─ pod {}: worker  Unschedulable: no [2J room", pods[1].text("/name"))), "{text}");

    s.kubelet().rule(Pods::all().image(V3), Behaviour::ImagePullBackOff);
    s.apply(&manifest::with_image(&fleet, V3).with("/spec/progressDeadlineSeconds", 1));
    s.until_condition(FLEET, "llm", "Stalled", "True ProgressDeadlineExceeded");
    refused(&s, "status llm -w", "the rollout has failed");
}

#[test]
fn status_shows_the_pods_that_have_outlived_their_cluster() {
    let (s, _) = running();
    s.kubelet().rule(Pods::workers(), Behaviour::HoldTermination);
    let worker = s.pods("worker").remove(0);
    s.scale(FLEET, "llm", 0);
    s.until_count(CLUSTER, 0);
    s.until(FLEET, "llm", "count it", |fleet| fleet.count("terminatingReplicas") > 0);
    let tree = run(&s, "status llm");
    let cluster = format!("cluster {}: pods left", worker.label("ray.io/cluster").unwrap());
    assert!(tree.contains(&cluster) && tree.contains(worker.name()), "{tree}");
}

#[test]
fn status_does_not_take_a_relabelled_cluster_for_a_deleted_one() {
    let (s, _) = running();
    let released = s.list(CLUSTER).remove(0);
    s.set(CLUSTER, released.name(), "/metadata/labels/app", "debugging");
    s.until_count(CLUSTER, 2);
    s.settle();
    s.kubelet().rule(Pods::workers(), Behaviour::HoldTermination);
    s.scale(FLEET, "llm", 0);
    s.until_count(CLUSTER, 1);
    s.until(FLEET, "llm", "count the deleted one", |fleet| fleet.count("terminatingReplicas") > 0);
    let tree = run(&s, "status llm");
    assert!(tree.contains("pods left") && !tree.contains(released.name()), "{tree}");
}

#[test]
fn status_does_not_believe_a_fleet_whose_controllers_are_down() {
    let (mut s, _) = running();
    Daemon::ALL.into_iter().for_each(|daemon| s.controller(daemon).kill());
    s.delete(POD, s.pods("head")[0].name(), Cascade::Background);
    s.until_count(POD, 1);
    let tree = refused(&s, "status llm --watch --timeout 1s", "has not ended");
    assert!(tree.contains("fleet llm: 1 of 1 updated, 1 available  StaleStatus: 0 of 1 clusters are ready"), "{tree}");
    Daemon::ALL.into_iter().for_each(|daemon| s.controller(daemon).start());
    run(&s, "status llm --watch --timeout 80s");
}

#[test]
fn status_shows_a_hold_and_logs_says_why_a_pod_has_none() {
    let (s, fleet) = running();
    s.set(CLUSTER, s.only(CLUSTER).name(), "/metadata/annotations", json!({"rayfleet.dev/hold": "true"}));
    assert!(run(&s, "status llm").contains("2 of 2 pods ready; it is on hold"));
    s.kubelet().rule(Pods::all().image(V2), Behaviour::ImagePullBackOff);
    s.apply(&manifest::with_image(&fleet, V2));
    s.until_condition(FLEET, "llm", "ClustersReady", "False ImagePullBackOff");
    refused(&s, "logs llm", "has started no container, and so has no log: ImagePullBackOff");
}

#[test]
fn history_shows_what_changed_and_undo_goes_back_to_the_last_good_revision() {
    let (s, fleet) = running();
    refused(&s, "undo llm", "no earlier revision");
    let pods = uids(&s.list(POD));
    for (count, image) in [(2, V2), (3, V3)] {
        s.kubelet().rule(Pods::all().image(image), Behaviour::ImagePullBackOff);
        s.apply(&manifest::with_image(&fleet, image));
        s.until_count(REPLICA_SET, count);
    }
    let list = run(&s, "history llm");
    let rows: Vec<_> = list.lines().collect();
    assert!(
        rows.len() == 4
            && rows[1].contains("last-good")
            && rows[1].ends_with("the first")
            && rows[3].contains("current"),
        "{list}"
    );
    let changes = |line: &str| -> Vec<String> {
        let diff = run(&s, line);
        let changed = diff.lines().skip(2).filter(|line| line.starts_with(['+', '-']));
        changed.map(|line| format!("{}{}", &line[..1], &line[line.len() - 1..])).collect()
    };
    assert_eq!(changes("history llm --diff"), ["-2", "+3", "-2", "+3"]);
    assert_eq!(changes("history llm --diff 1 --revision 2"), ["-1", "+2", "-1", "+2"]);
    refused(&s, "history llm --revision 9", "those kept are [1, 2, 3]");

    assert!(run(&s, "undo llm").contains("rolled back to revision 1"));
    run(&s, "status llm -w --timeout 80s");
    assert_eq!((uids(&s.list(POD)), s.list(REPLICA_SET).len()), (pods, 3));
    assert!(run(&s, "history llm").trim_end().ends_with("the first"));
}

#[test]
fn pause_resume_and_restart_work_and_what_makes_no_sense_is_refused() {
    let (s, _) = running();
    let pods = uids(&s.list(POD));
    run(&s, "pause llm");
    assert_eq!(s.only(FLEET)["spec"]["paused"], true);
    refused(&s, "restart llm", "kubectl rayfleet resume llm");
    run(&s, "resume llm");
    run(&s, "restart llm");
    run(&s, "status llm -w --timeout 80s");
    assert!(uids(&s.list(POD)).is_disjoint(&pods));

    refused(&s, "promote llm", "nothing to promote");
    refused(&s, "retry llm", "nothing to retry");
    refused(&s, "status other", "\"other\" not found");
    refused(&s, "status llm --context elsewhere", "elsewhere");
    refused(&s, "status llm --kubeconfig /nonexistent", "/nonexistent");
}

#[test]
fn kubectl_completes_commands_and_fleets() {
    let s = Scenario::without_controllers();
    s.apply(&manifest::fleet("llm", 0));
    let folder = checkout::scratch_path();
    std::fs::create_dir(&folder).unwrap();
    for name in ["kubectl-rayfleet", "kubectl_complete-rayfleet"] {
        std::os::unix::fs::symlink(checkout::binary("kubectl-rayfleet"), folder.join(name)).unwrap();
    }
    let printed = [&["re"][..], &["status", "-n", s.namespace(), ""], &["undo", "--to"]].map(|words| {
        let mut kubectl = Command::new(checkout::tool("kubectl"));
        kubectl.env("PATH", &folder).env("KUBECONFIG", s.plane().kubeconfig()).env("KUBERC", "off");
        String::from_utf8(kubectl.args(["__complete", "rayfleet"]).args(words).output().unwrap().stdout).unwrap()
    });
    std::fs::remove_dir_all(folder).unwrap();
    assert_eq!(printed, ["resume\nrestart\nreplace\nretry\n:4\n", "llm\n:4\n", "--to-revision\n:4\n"]);
}

#[test]
fn check_passes_every_manifest_that_the_api_server_does_and_reads_standard_input() {
    let s = Scenario::without_controllers();
    let upstream = checkout::variable("RAYFLEET_UPSTREAM").map(|folder| folder.join("fleet"));
    if let Some(folder) = upstream {
        // These are valid, and some of them draw warnings.
        let printed = run(&s, &format!("check -R -f {}", folder.display()));
        assert!(printed.lines().last().unwrap().starts_with("no problems"), "{printed}");
    }
    assert!(
        run(&s, &format!("check -R -f {}", checkout::path("deploy/examples").display())).starts_with("no problems")
    );
    let misspelt = manifest::fleet("llm", 1).with("/spec/rollout/canaryReplica", 1);
    assert!(s.try_apply(&misspelt).code >= 400);
    let printed = s.kubectl().plugin(&["check", "-f", "-"], &misspelt.to_string());
    let expected =
        "standard input: RayClusterFleet llm: spec.rollout.canaryReplica: is not a field here; write canaryReplicas\n";
    assert!(!printed.succeeded && printed.stdout == expected, "{printed:?}");
}

#[test]
fn the_termination_message_of_a_revision_that_was_rolled_back_is_still_shown() {
    let (s, fleet) = running();
    s.kubelet().rule(Pods::heads().image(V2), Behaviour::KeepsCrashing);
    s.apply(&manifest::with_image(&fleet, V2).with("/spec/rollout/onFailure", "Rollback"));
    s.until_condition(FLEET, "llm", "RolloutFailed", "True CrashLoopBackOff");
    s.until_count(CLUSTER, 1);
    let text = run(&s, "status llm");
    assert!(text.contains("0 of 0 available, failed") && text.contains("last failure: container ray of pod"), "{text}");
    assert!(text.contains("│    its last words"), "{text}");
    assert_eq!(run(&s, "logs llm"), "its last words\n");
    refused(&s, "logs llm --pod other", "no pod or cluster \"other\"");
}
