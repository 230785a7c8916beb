"""Results for people and for other tools: terminal, JSON, JUnit, HTML, Markdown, and the spec pages."""
