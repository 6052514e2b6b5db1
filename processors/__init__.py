"""Pure clinical logic. Nothing here touches Kafka, a socket, a file or a clock."""
