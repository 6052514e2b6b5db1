import ca.uhn.hl7v2.DefaultHapiContext;
import ca.uhn.hl7v2.HapiContext;
import ca.uhn.hl7v2.app.Connection;
import ca.uhn.hl7v2.model.Message;
import ca.uhn.hl7v2.parser.CanonicalModelClassFactory;
import ca.uhn.hl7v2.util.Terser;
import java.nio.file.Files;
import java.nio.file.Path;

/** HapiSender PORT FILE...: sends each file on one connection, and prints what HAPI makes of each answer. */
public class HapiSender {
    public static void main(String[] arguments) throws Exception {
        HapiContext context = new DefaultHapiContext(new CanonicalModelClassFactory("2.5.1"));
        Connection connection = context.newClient("127.0.0.1", Integer.parseInt(arguments[0]), false);
        for (int i = 1; i < arguments.length; i++) {
            Message message = context.getPipeParser().parse(Files.readString(Path.of(arguments[i])));
            // This throws unless the answer parses, passes HAPI's validation and names the message.
            Message answer = connection.getInitiator().sendAndReceive(message);
            Terser fields = new Terser(answer);
            System.out.println(answer.getName() + " " + fields.get("/MSA-1") + " " + fields.get("/ERR-3"));
        }
        System.exit(0);
    }
}
