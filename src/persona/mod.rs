//! Personas. Their files are the source of truth, and edits apply without a restart.

mod additions;
mod adopt;
mod alias;
mod business_hours;
mod calendar_source;
mod channels;
mod checks;
mod deployments;
mod edit;
mod extra_files;
mod grants;
mod inbox;
mod knowledge_access;
mod profile;
mod registry;
mod select;
pub mod templates;
mod texts;
mod turn;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use postal::address::Address;
use postal::key::{Passport, PublicKey};

pub(crate) use self::additions::Additions;
pub use self::alias::POSTMASTER;
pub(crate) use self::business_hours::BusinessHours;
pub(crate) use self::calendar_source::CalendarSource;
pub(crate) use self::grants::DEFAULT_ROLES;
pub use self::grants::{Grants, Roles};
pub(crate) use self::inbox::{AddressTaken, InboxNotes};
pub(crate) use self::knowledge_access::folder_key;
pub use self::profile::{Approval, MemorySharing, Profile};
pub use self::registry::{Lookup, Problem, Registry};
use self::texts::Texts;
pub(crate) use self::texts::{Stamp, files_under, is_plain_path};
use crate::model::Document;
use crate::zone::Zone;

pub const PROFILE_FILE: &str = "persona.json";
const PASSPORT_FILE: &str = "passport.key";
pub const PERSONALITY_FILE: &str = "PERSONA.md";
pub const KNOWLEDGE_FOLDER: &str = "knowledge";
pub const RESPONSIBILITIES_FOLDER: &str = "responsibilities";
pub(crate) const PROCEDURES_FOLDER: &str = "procedures";
pub(crate) const PUBLIC_FOLDER: &str = "public";
pub(crate) const TESTS_FOLDER: &str = "tests";
pub(crate) const RULES_FILE: &str = "rules.toml";

pub struct Persona {
    pub profile: Profile,
    pub folder: PathBuf,
    /// The persona's aliases at our domains, in the order listed.
    pub aliases: Vec<Address>,
    /// The aliases that the relay has refused.
    refused: parking_lot::Mutex<Vec<RefusedAlias>>,
    additions: Additions,
    passport: OnceLock<Passport>,
    texts: Arc<Texts>,
    personality_file: PathBuf,
    own_grants: Arc<Grants>,
    inheritance: parking_lot::Mutex<Option<deployments::Inheritance>>,
}

pub struct RefusedAlias {
    pub address: Address,
    /// Whether the alias was refused because another key holds it.
    pub taken: bool,
}

impl Persona {
    fn new(profile: Profile, additions: Additions, folder: &Path, aliases: Vec<Address>, texts: Arc<Texts>) -> Self {
        let (own_grants, personality_file) = (Arc::new(profile.tools.clone()), folder.join(PERSONALITY_FILE));
        let (refused, passport, inheritance) = Default::default();
        Self {
            profile,
            folder: folder.into(),
            aliases,
            refused,
            additions,
            passport,
            texts,
            personality_file,
            own_grants,
            inheritance,
        }
    }

    /// Returns a copy of the persona with another model, and optionally another `PERSONA.md`, for trying them out.
    pub fn variant(&self, model: crate::model::Settings, personality_file: Option<PathBuf>) -> Self {
        self.variant_with((&model).into(), personality_file)
    }

    pub(crate) fn variant_with(&self, model: crate::model::Choice<'_>, personality_file: Option<PathBuf>) -> Self {
        let variant = Self::new(
            Profile { model: Some(model.settings.clone()), ..self.profile.clone() },
            Additions { model: Some(model.tuning), ..self.additions.clone() },
            &self.folder,
            self.aliases.clone(),
            self.texts.clone(),
        );
        self.blueprint().into_iter().for_each(|blueprint| variant.inherit(blueprint));
        Self { personality_file: personality_file.unwrap_or(variant.personality_file), ..variant }
    }

    pub(crate) fn additions(&self) -> &Additions {
        &self.additions
    }

    /// Returns the time zone of the person whom the persona works for.
    pub(crate) fn zone(&self) -> Zone {
        let Additions { timezone, business_hours, .. } = &self.additions;
        timezone.or(business_hours.as_ref().map(BusinessHours::zone)).unwrap_or(Zone::System)
    }

    pub fn key(&self) -> PublicKey {
        self.profile.public_key_base32
    }

    pub fn id(&self) -> &str {
        &self.profile.persona_id
    }

    /// Returns a label such as "Support (5d5291bc3285362f)", for messages to the operator.
    pub fn label(&self) -> String {
        format!("{} ({})", self.profile.name(), self.id())
    }

    /// Returns the From address for mail that is not a reply.
    pub fn sender(&self) -> &Address {
        self.mailboxes().next().map_or_else(|| self.address(), |mailbox| &mailbox.address)
    }

    /// Returns the first alias that the relay has not refused, or else the key address.
    pub fn address(&self) -> &Address {
        let refused = self.refused.lock();
        let works = |alias: &&Address| refused.iter().all(|refused| refused.address != **alias);
        self.aliases.iter().find(works).unwrap_or(&self.profile.email_address)
    }

    pub fn set_refused(&self, aliases: Vec<RefusedAlias>) {
        *self.refused.lock() = aliases;
    }

    /// Returns whether `address` is one of the persona's aliases, but belongs to someone else at the relay.
    pub fn has_lost(&self, address: &Address) -> bool {
        self.refused.lock().iter().any(|refused| {
            refused.taken && (refused.address.name(), refused.address.domain()) == (address.name(), address.domain())
        })
    }

    pub fn passport_file(&self) -> PathBuf {
        self.folder.join(PASSPORT_FILE)
    }

    pub fn passport(&self) -> Result<&Passport> {
        if let Some(passport) = self.passport.get() {
            return Ok(passport);
        }
        let path = self.passport_file();
        let passport = Passport::load(&path).with_context(|| path.display().to_string())?;
        let matches = passport.public_key() == self.profile.public_key_base32;
        ensure!(matches, "{} is not the key that {PROFILE_FILE} names", path.display());
        Ok(self.passport.get_or_init(|| passport))
    }

    pub fn personality_file(&self) -> PathBuf {
        self.personality_file.clone()
    }

    /// Returns the text of `PERSONA.md`.
    pub fn personality(&self) -> Arc<str> {
        self.texts.read(&self.personality_file()).unwrap_or_default()
    }

    /// Returns `PERSONA.md` with `name` in its opening "You are …", which is how the templates begin.
    pub(crate) fn personality_as(&self, name: &str) -> String {
        let (text, opening) = (self.personality(), format!("You are {}", self.profile.name()));
        match text.strip_prefix(&opening).filter(|rest| rest.starts_with([',', '.'])) {
            Some(rest) => format!("You are {}{rest}", name.trim()),
            None => text.to_string(),
        }
    }

    /// Returns the text files under `knowledge/`, `CONTENT.md` first, with inherited files unless overridden.
    #[deprecated = "it reads only plain text, and heeds no limit to roles; a run's prompt has its knowledge"]
    pub fn knowledge(&self) -> Vec<Document> {
        let mut documents = self.blueprint().map(|blueprint| blueprint.own_knowledge()).unwrap_or_default();
        documents.retain(|inherited| !self.folder.join(KNOWLEDGE_FOLDER).join(&inherited.name).exists());
        documents.extend(self.own_knowledge());
        documents.sort_by_key(|document| document.name != "CONTENT.md");
        documents
    }

    fn own_knowledge(&self) -> Vec<Document> {
        let folder = self.folder.join(KNOWLEDGE_FOLDER);
        let files = texts::files_under(&folder);
        let document = |file: &PathBuf| {
            let name = file.strip_prefix(&folder).ok()?.display().to_string();
            let text = self.texts.read(file).filter(|text| !text.trim().is_empty())?;
            Some(Document { name, text: text.to_string() })
        };
        files.iter().filter_map(document).collect()
    }

    /// Returns the persona's own knowledge files, without those of its blueprint.
    pub fn knowledge_files(&self) -> Vec<PathBuf> {
        texts::files_under(&self.folder.join(KNOWLEDGE_FOLDER))
    }

    pub fn responsibility_files(&self) -> Vec<PathBuf> {
        let mut files = texts::files_under(&self.folder.join(RESPONSIBILITIES_FOLDER));
        files.retain(|file| file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md")));
        files
    }

    /// Returns an error message for each of the persona's text files that cannot be read.
    pub fn unreadable_files(&self) -> Vec<String> {
        let files = self.knowledge_files();
        let unreadable =
            |file: PathBuf| Some(format!("{}: {}", file.display(), postal::files::read_text(&file).err()?));
        files.into_iter().chain([self.folder.join(PERSONALITY_FILE)]).filter_map(unreadable).collect()
    }
}
