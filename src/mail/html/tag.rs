//! The attributes of an HTML tag that matter for conversion to text.

const LANDMARKS: [&str; 5] = ["navigation", "banner", "contentinfo", "search", "dialog"];
const FURNITURE: [&str; 10] = [
    "nav",
    "navbar",
    "navigation",
    "sidebar",
    "breadcrumb",
    "breadcrumbs",
    "footer",
    "site-footer",
    "site-header",
    "main-menu",
];

#[derive(Default)]
pub struct Tag {
    pub name: String,
    /// The attribute whose value comes next.
    pub attribute: String,
    pub href: String,
    pub alt: String,
    /// The `style` attribute, in lower case and without spaces.
    pub style: String,
    pub start: Option<u32>,
    pub colspan: usize,
    pub rowspan: usize,
    pub role: String,
    /// The tag's class or id suggests a menu, a footer or similar boilerplate.
    pub is_named_furniture: bool,
    pub is_for_robots: bool,
    pub says_noindex: bool,
}

impl Tag {
    pub fn set(&mut self, value: &str) {
        match self.attribute.as_str() {
            "href" => self.href = value.split_whitespace().collect(),
            "alt" => self.alt = value.trim().into(),
            "style" => self.style = value.to_ascii_lowercase().split_whitespace().collect(),
            "start" => self.start = value.parse().ok(),
            "colspan" => self.colspan = value.trim().parse::<u16>().unwrap_or(1).into(),
            "rowspan" => self.rowspan = value.trim().parse::<u16>().unwrap_or(1).into(),
            "role" => self.role = value.to_ascii_lowercase(),
            "name" => self.is_for_robots = value.eq_ignore_ascii_case("robots"),
            "content" => self.says_noindex = value.to_ascii_lowercase().contains("noindex"),
            "class" | "id" => {
                let is_notice = |name: &str| name.starts_with("cookie") && !name.contains("polic") && name.len() > 7;
                let names = value.to_ascii_lowercase();
                self.is_named_furniture |= names.split(' ').any(|name| FURNITURE.contains(&name) || is_notice(name));
            }
            _ => {}
        }
    }

    pub fn strikes(&self) -> bool {
        let holds_text = matches!(&*self.name, "span" | "font" | "p" | "div" | "td" | "li" | "a" | "b" | "i");
        matches!(&*self.name, "s" | "strike" | "del") || holds_text && self.style.contains("line-through")
    }

    pub fn is_main(&self) -> bool {
        self.name == "main" || self.role == "main"
    }

    /// Returns whether the tag is site boilerplate. Inside the content, `header`, `footer` and `aside` are not, because
    /// there they hold the title and notes.
    pub fn is_boilerplate(&self, is_in_content: bool) -> bool {
        match &*self.name {
            "nav" | "select" | "svg" | "template" | "dialog" => true,
            "header" | "footer" | "aside" => !is_in_content,
            "div" | "ul" | "ol" | "section" | "form" => self.is_named_furniture || LANDMARKS.contains(&&*self.role),
            _ => false,
        }
    }
}

/// Tracks an open element until its end tag, counting nested elements of the same name.
#[derive(Default)]
pub struct Open {
    name: String,
    depth: usize,
}

impl Open {
    pub fn is_open(&self) -> bool {
        self.depth > 0
    }

    pub fn open(&mut self, tag: &Tag, begins: bool) {
        if self.is_open() {
            self.depth += usize::from(tag.name == self.name);
        } else if begins {
            *self = Self { name: tag.name.clone(), depth: 1 };
        }
    }

    /// Handles an end tag, and returns whether it closed the tracked element.
    pub fn close(&mut self, name: &str) -> bool {
        let is_ours = self.is_open() && name == self.name;
        self.depth -= usize::from(is_ours);
        is_ours && !self.is_open()
    }
}
