pub mod attachments;
pub mod mail;
pub mod model;
