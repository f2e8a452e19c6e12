description: Reads public web pages to answer questions about books and authors.
tools: [http_get]
limits:
  max_turns: 4
