package stipend.client

import stipend.v1.Message
import stipend.v1.Part
import stipend.v1.Role
import stipend.v1.message
import stipend.v1.part

/** A person's turn of one text. */
public fun userMessage(text: String): Message = userMessage(listOf(part { this.text = text }))

/** A person's turn of text, images, files or tool results. */
public fun userMessage(parts: List<Part>): Message = message {
    role = Role.ROLE_USER
    this.parts += parts
}
