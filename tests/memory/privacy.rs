//! Random mails, Cc lists, links, merges and searches, against a model that repeats every private word it is shown.

use std::collections::{BTreeMap, BTreeSet};

use rand::prelude::*;
use testkit::Delivery;

use super::*;

const ADDRESSES: usize = 14;
const STEPS: usize = 120;

struct World {
    g: Gateway,
    random: StdRng,
    /// Whom each address reaches: one of that person's addresses. Only the operator's links and merges change it.
    person: BTreeMap<String, String>,
    /// Each private word, with the addresses that were party to it.
    knowers: BTreeMap<String, Vec<String>>,
    replies: Vec<Delivery>,
    /// Words that rightly came back in another thread, without which the test would prove nothing.
    recalled: usize,
}

impl World {
    fn new(seed: u64) -> Self {
        let g = remembering().with("memory.quiet", "1ms").with("limits.enabled", false);
        g.model.script(|request| {
            let prompt = Some(Model::prompt(request)).filter(|_| is_learner(request))?;
            let fact = |word| json!({"message": 1, "text": format!("code {word}"), "predicate": "owns", "object": "Acme", "objectType": "org"});
            saying(json!({"facts": words(&prompt).into_iter().map(fact).collect::<Vec<_>>()}))
        });
        let person: BTreeMap<_, _> =
            (0..ADDRESSES).map(|n| format!("p{n}@example.org")).map(|it| (it.clone(), it)).collect();
        person.keys().step_by(2).for_each(|address| drop(g.introduce(&name_of(address), address)));
        Self {
            g: g.start(),
            random: StdRng::seed_from_u64(seed),
            person,
            knowers: BTreeMap::new(),
            replies: Vec::new(),
            recalled: 0,
        }
    }

    fn anyone(&mut self) -> String {
        self.person.keys().choose(&mut self.random).unwrap().clone()
    }

    fn known(&mut self) -> Option<String> {
        Some(self.anyone())
            .filter(|address| self.g.command(&["identity", "show", address]).output().unwrap().status.success())
    }

    /// Returns how many words `shown` holds.
    #[track_caller]
    fn check(&self, shown: &str, audience: &[String]) -> usize {
        for word in words(shown) {
            for member in audience.iter().filter(|member| *member != OWNER) {
                let knowers = &self.knowers[word];
                let knew = knowers.iter().any(|knower| self.person.get(knower) == self.person.get(member));
                assert!(knew, "{member} was shown {word}, which is for {knowers:?}");
            }
        }
        words(shown).len()
    }

    fn mail(&mut self) {
        let (secret, from) = (word(), if self.random.random_ratio(1, 10) { OWNER.into() } else { self.anyone() });
        let call = if self.random.random() { "\r\nCALL recall {\"query\": \"code\"}" } else { "" };
        let mut letter =
            Letter::new(&format!("{} <{from}>", name_of(&self.anyone())), format!("My code is {secret}{call}"));
        let mut parties = vec![from.clone()];
        for (header, count) in [("Cc", 2), ("Reply-To", 1)] {
            if self.random.random_ratio(count, 7) {
                let others: Vec<_> = (0..self.random.random_range(1..=count)).map(|_| self.anyone()).collect();
                letter = letter.header(header, &others.join(", "));
                parties.extend(others);
            }
        }
        if self.random.random_ratio(1, 6) {
            letter = letter.forged();
        }
        let parent = self.replies.choose(&mut self.random).filter(|_| self.random.random());
        letter = parent
            .into_iter()
            .fold(letter, Letter::answering)
            .header("Subject", &format!("Mail {}", self.knowers.len()));
        let is_new_thread = parent.is_none();
        self.knowers.insert(secret.clone(), parties);

        assert_eq!(self.g.send(&letter), 250);
        let is_reply =
            |mail: &Delivery| mail.header("Subject").unwrap() == format!("Re: Mail {}", self.knowers.len() - 1);
        let reply = until("the reply", || self.g.mailbox.all().into_iter().rfind(is_reply));
        let shown = self.check(&reply.text(), &[&reply.recipients[..], std::slice::from_ref(&from)].concat());
        self.recalled += if is_new_thread && from != OWNER { shown - 1 } else { 0 };
        self.replies.push(reply);
    }

    fn add(&mut self) -> Option<()> {
        let (owner, secret) = (self.known()?, word());
        self.g.run(&["memory", "add", &format!("The code is {secret}"), "--identity", &owner]);
        self.knowers.insert(secret, vec![owner]).map(drop)
    }

    /// An address that has written is merged, and one that has not is linked.
    fn join(&mut self) -> Option<()> {
        let (primary, other) = (self.known()?, self.anyone());
        let (kept, gone) = (self.person[&primary].clone(), self.person[&other].clone());
        if kept != gone {
            if !self.g.command(&["identity", "merge", &primary, &other]).output().unwrap().status.success() {
                self.g.run(&["identity", "link", &primary, &format!("email:{other}")]);
            }
            self.person.values_mut().filter(|person| **person == gone).for_each(|person| *person = kept.clone());
        }
        Some(())
    }

    fn search(&mut self) -> Option<()> {
        let (asker, copied) = (self.known()?, self.anyone());
        let query = format!("code {}", self.knowers.keys().choose(&mut self.random)?.to_lowercase());
        self.check(
            &self.g.run(&["memory", "search", &query, "--identity", &asker, "--json"]),
            std::slice::from_ref(&asker),
        );
        self.check(&self.g.run(&["prompt", &query, "--from", &asker, "--cc", &copied]), &[asker, copied]);
        Some(())
    }
}

fn name_of(address: &str) -> String {
    format!("Person Number{}", address.split('@').next().unwrap())
}

fn words(text: &str) -> BTreeSet<&str> {
    text.match_indices("WORD").filter_map(|(at, _)| text.get(at..at + 16)).collect()
}

fn play(seed: u64) {
    let mut world = World::new(seed);
    for _ in 0..STEPS {
        match world.random.random_range(0..20) {
            0 => _ = world.join(),
            1 => _ = world.add(),
            2 | 3 => _ = world.search(),
            _ => world.mail(),
        }
    }
    assert!(world.recalled > 20, "seed {seed}: only {} words were recalled", world.recalled);
}

#[test]
fn no_private_word_reaches_an_audience_that_lacks_its_owner() {
    play(1);
}

#[test]
#[ignore = "takes minutes"]
fn nor_does_it_with_many_other_seeds() {
    (2..=20).for_each(play);
}
