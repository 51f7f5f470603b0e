//! Parts that only wrap others: Outlook's `winmail.dat` and signed S/MIME.

use tnef::{AttachAttrId, AttributeId, TnefReader};
use yasna::Tag;

use super::{mime, text};

const SIGNED_DATA: &[u64] = &[1, 2, 840, 113549, 1, 7, 2];

pub(crate) fn is_opened(bytes: &[u8]) -> bool {
    !tnef_files(bytes).is_empty() || signed_content(bytes).is_some()
}

/// Returns the name and bytes of each file in a `winmail.dat` (MS-OXTNEF), up to any damage. Other input yields none.
pub fn tnef_files(bytes: &[u8]) -> Vec<(String, &[u8])> {
    let Ok(reader) = TnefReader::new(bytes) else { return Vec::new() };
    let charset = format!("windows-{}", reader.get_code_page());
    let mut files: Vec<(String, &[u8])> = Vec::new();
    for (id, value) in reader.map_while(Result::ok) {
        match (id, files.last_mut()) {
            (AttributeId::Attachment(AttachAttrId::AttachRendData), _) => files.push(Default::default()),
            (AttributeId::Attachment(AttachAttrId::Title), Some(file)) => file.0 = text::decode(value, Some(&charset)),
            (AttributeId::Attachment(AttachAttrId::Data), Some(file)) => file.1 = value,
            _ => {}
        }
    }
    files.retain(|(_, bytes)| !bytes.is_empty());
    files.truncate(mime::MAX_PARTS);
    files
}

/// Returns the content inside signed data (RFC 5652 §5.1). The signature is not checked, and proves nothing here.
pub fn signed_content(ber: &[u8]) -> Option<Vec<u8>> {
    let mut content = None;
    // The result is ignored, because the parser reports an error for the trailing fields that we leave unread.
    let _ = yasna::parse_ber(ber, |info| {
        info.read_sequence(|info| {
            if info.next().read_oid()?.components() != SIGNED_DATA {
                return Ok(());
            }
            info.next().read_tagged(Tag::context(0), |signed| {
                signed.read_sequence(|signed| {
                    let _version_and_digests = (signed.next().read_der()?, signed.next().read_der()?);
                    signed.next().read_sequence(|inner| {
                        inner.next().read_oid()?;
                        content = Some(inner.next().read_tagged(Tag::context(0), |bytes| bytes.read_bytes())?);
                        Ok(())
                    })
                })
            })
        })
    });
    content
}
