"""What a request is assembled from: instructions, skills, user memory and history."""
